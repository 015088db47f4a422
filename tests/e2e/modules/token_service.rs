//! The token service that a registry sends its clients to, as Docker Hub, GHCR and Harbor do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertificateParams, CertifiedKey, KeyPair, SigningKey};
use serde_json::json;

/// The name of both the registry and the issuer.
pub const NAME: &str = "test";

/// Serves a token for one repository to one login. It returns its URL, and the certificate that signs its tokens.
pub fn start(repository: &str, user: &str, password: &str) -> (String, String) {
    let signing_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let signer = CertifiedKey { cert: CertificateParams::default().self_signed(&signing_key).unwrap(), signing_key };
    let granted = json!({"token": token(&signer, repository)}).to_string();
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let logins = lines.take_while(|line| !line.is_empty()).filter(|line| line.ends_with(&login)).count();
            let (status, body) = if logins > 0 { ("200 OK", &*granted) } else { ("401 Unauthorized", "no") };
            write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").ok();
        }
    });
    (url, signer.cert.pem())
}

fn token(signer: &CertifiedKey<KeyPair>, repository: &str) -> String {
    let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(signer.cert.der())]});
    let access = json!([{"type": "repository", "name": repository, "actions": ["pull", "push"]}]);
    let claims = json!({"iss": NAME, "aud": NAME, "exp": jiff::Timestamp::now().as_second() + 3600, "access": access});
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    // DER has the signature as two integers, each after its tag and length. A JWT has them as 32 bytes each.
    let der = signer.signing_key.sign(signed.as_bytes()).unwrap();
    let (r, rest) = der[4..].split_at(der[3].into());
    let padded = |integer: &[u8]| [&[0; 32], integer].concat().split_off(integer.len());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode([padded(r), padded(&rest[2..])].concat()))
}
