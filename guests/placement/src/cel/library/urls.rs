//! Kubernetes' URL library. It reads URLs as Go does: the `url` crate follows WHATWG, which drops default ports,
//! changes the case of hosts and refuses bare paths.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::value::Value::{self, Bool, Standard, Text};
use super::{Function, Outcome, given, global, method, not_a};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

pub const FUNCTIONS: &[Function] = &[
    global(
        "url",
        "string -> URL",
        given!([Text(text)] => Url::parse(text).map(|url| Value::Url(url.into())).ok_or_else(|| not_a("URL", text))),
    ),
    global("isURL", "string -> bool", given!([Text(text)] => Ok(Bool(is_request_uri(text))))),
    method("getScheme", "URL -> string", given!([Value::Url(url)] => Ok(Value::text(&url.scheme)))),
    method("getHost", "URL -> string", given!([Value::Url(url)] => Ok(Value::text(&url.host)))),
    method(
        "getHostname",
        "URL -> string",
        given!([Value::Url(url)] => Ok(Value::text(split_port(&url.host).0.trim_matches(['[', ']'])))),
    ),
    method("getPort", "URL -> string", given!([Value::Url(url)] => Ok(Value::text(split_port(&url.host).1)))),
    method("getEscapedPath", "URL -> string", given!([Value::Url(url)] => Ok(Value::text(&url.path)))),
    method("getQuery", "URL -> map(string list(string))", given!([Value::Url(url)] => query(&url.query))),
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Url {
    scheme: String,
    user: String,
    host: String,
    /// Escaped.
    path: String,
    /// What follows the scheme when it is not a path, as in `mailto:a@b`.
    opaque: String,
    query: String,
    fragment: String,
}

/// Whether Go's `ParseRequestURI` takes the text: an absolute URL or an absolute path, with `#` a plain character.
pub fn is_request_uri(text: &str) -> bool {
    Url::read(text, false).is_some()
}

impl Url {
    fn parse(text: &str) -> Option<Url> {
        let (start, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = Url { fragment: fragment.into(), ..Url::read(start, true)? };
        (is_request_uri(text) && has_valid_escapes(fragment)).then_some(url)
    }

    fn read(text: &str, host_without_scheme: bool) -> Option<Url> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let is_scheme = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && consists_of(name, "+-.");
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Url { scheme: scheme.to_ascii_lowercase(), query: query.into(), ..Url::default() };
        if !path.starts_with('/') && text != "*" {
            return (!scheme.is_empty()).then(|| Url { opaque: path.into(), ..url });
        }
        if let Some(rest) = path.strip_prefix("//")
            && (!scheme.is_empty() || (host_without_scheme && !rest.starts_with('/')))
        {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            if !(consists_of(user, "-._:~!$&'()*+,;=%@") && has_valid_escapes(user) && is_host(host)) {
                return None;
            }
            url.user = user.into();
            url.host = percent_decode_str(host).decode_utf8_lossy().into();
        }
        url.path = match consists_of(path, "-_.~!$&'()*+,;=:@[]%/") {
            true => path.into(),
            false => percent_encode(&percent_decode_str(path).collect::<Vec<u8>>(), ESCAPED_IN_PATHS).to_string(),
        };
        has_valid_escapes(path).then_some(url)
    }
}

/// Whether the text has only ASCII letters, digits and these other characters.
fn consists_of(text: &str, others: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn has_valid_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or((host, ""))
}

fn is_host(host: &str) -> bool {
    let (name, _) = split_port(host);
    if let Some(literal) = name.strip_prefix('[') {
        let address = literal.strip_suffix(']').and_then(|inner| inner.split("%25").next());
        return address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    }
    let escapes_only_non_ascii = name.split('%').skip(1).all(|rest| rest >= "8" || rest.starts_with("25"));
    (name != host || !host.contains(':'))
        && consists_of(&name.replace(|c: char| !c.is_ascii(), ""), "-_.~!$&'()*+,;=:<>\"%")
        && has_valid_escapes(name)
        && escapes_only_non_ascii
}

/// Malformed pairs are dropped, as in Go.
fn query(query: &str) -> Outcome {
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut values = HashMap::<String, Vec<String>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';') && has_valid_escapes(pair)) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values.entry(decode(key)).or_default().push(decode(value));
    }
    Ok(Standard(values.into()))
}
