//! HTTP requests for the Kubernetes API. All text from outside is escaped here.

use std::collections::BTreeMap;

use http::Method;
use kubewright_model::cluster::{ApiError, Mutation, Precondition, Scope};
use kubewright_model::contract::Packed;
use kubewright_model::object::{Account, Key, ServedKind, with_strings};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

const JSON: &str = "application/json";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct Request {
    pub method: Method,
    path: String,
    parameters: Vec<(&'static str, String)>,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
    pub account: Option<Account>,
}

impl Request {
    pub fn get(path: &str) -> Self {
        let (path, parameters, body) = (path.to_owned(), Vec::new(), Vec::new());
        Self { method: Method::GET, path, parameters, accept: JSON, content_type: JSON, body, account: None }
    }

    pub fn api_version(api_version: &str) -> Self {
        let root = Self::get(if api_version.contains('/') { "/apis" } else { "/api" });
        api_version.split('/').fold(root, Self::below)
    }

    fn resource(kind: &ServedKind, namespace: Option<&str>) -> Self {
        let scope = namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
        scope.fold(Self::api_version(&kind.kind.api_version), Self::below).below(&kind.plural)
    }

    pub fn object(kind: &ServedKind, key: &Key) -> Self {
        Self::resource(kind, key.namespace.as_deref()).below(&key.name)
    }

    pub fn collection(Scope { kind, filter, account, .. }: &Scope) -> Self {
        let escape = |name: &String| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let by_name = filter.name.as_ref().map(|name| format!("metadata.name={}", escape(name)));
        Self::resource(kind, filter.namespace.as_deref())
            .with("labelSelector", &filter.selector.to_string())
            .with("fieldSelector", &by_name.unwrap_or_default())
            .by(account.as_ref())
    }

    pub fn mutation(mutation: &Mutation) -> Result<Self, ApiError> {
        let Mutation { kind, key, subresource, operation, precondition, field_manager, force, account } = mutation;
        let guards = guards(precondition, operation);
        let guarded = |body: &str| {
            if guards.is_empty() {
                return Ok(body.to_owned());
            }
            let guards = Vec::from_iter(guards.iter().map(|(name, value)| (*name, value.as_str())));
            let guarded = with_strings(body, &["metadata"], &guards).map(|json| Box::<str>::from(json).into());
            guarded.map_err(|_| ApiError::new(422, "Invalid", "the body and its metadata must be mappings"))
        };
        let target = subresource.iter().map(String::as_str).fold(Self::object(kind, key), Self::below);
        let request = match operation {
            Packed::Apply(body) => target.with("force", &force.to_string()).sending(
                Method::PATCH,
                "application/apply-patch+yaml",
                guarded(body)?,
            ),
            Packed::MergePatch(body) => target.sending(Method::PATCH, "application/merge-patch+json", guarded(body)?),
            Packed::JsonPatch(steps) => {
                // Setting the version gives 409 on a mismatch, where a `test` would give 422.
                let version = guards.get("resourceVersion");
                let guard = version.map(|it| json!({"op": "add", "path": "/metadata/resourceVersion", "value": it}));
                let steps = match (guard, steps.strip_suffix(']')) {
                    (Some(guard), Some("[")) => format!("[{guard}]"),
                    (Some(guard), Some(steps)) => format!("{steps},{guard}]"),
                    _ => steps.to_string(),
                };
                target.sending(Method::PATCH, "application/json-patch+json", steps)
            }
            Packed::Create(body) => {
                Self::resource(kind, key.namespace.as_deref()).sending(Method::POST, JSON, body.to_string())
            }
            Packed::Delete => {
                let options = json!({"preconditions": guards, "propagationPolicy": "Background"});
                return Ok(target.sending(Method::DELETE, JSON, options.to_string()).by(account.as_ref()));
            }
        };
        Ok(request.with("fieldManager", field_manager).by(account.as_ref()))
    }

    pub fn dry_run(mutation: &Mutation) -> Result<Self, ApiError> {
        let request = Self::mutation(mutation)?.with("dryRun", "All");
        if mutation.operation != Packed::Delete {
            // By default the server drops a field that the schema lacks, and only warns.
            return Ok(request.with("fieldValidation", "Strict"));
        }
        // The server ignores the query of a delete that has a body.
        let guards = guards(&mutation.precondition, &mutation.operation);
        Ok(request.sending(Method::DELETE, JSON, json!({"preconditions": guards, "dryRun": ["All"]}).to_string()))
    }

    fn below(mut self, segment: &str) -> Self {
        self.path.push('/');
        self.path.extend(utf8_percent_encode(segment, SEGMENT));
        self
    }

    /// Adds a query parameter, unless it is empty.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            self.parameters.push((name, value.to_owned()));
        }
        self
    }

    pub fn by(self, account: Option<&Account>) -> Self {
        Self { account: account.cloned(), ..self }
    }

    pub fn sending(self, method: Method, content_type: &'static str, json: String) -> Self {
        Self { method, content_type, body: escape_for_yaml(json).into_bytes(), ..self }
    }

    pub fn uri(&self) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish();
        if query.is_empty() { self.path.clone() } else { format!("{}?{query}", self.path) }
    }
}

/// The server reads an apply as YAML, which refuses or folds these characters unless they are escaped.
fn escape_for_yaml(json: String) -> String {
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    // Most bodies are ASCII, which is far quicker to tell.
    if (json.is_ascii() && !json.contains('\u{7f}')) || !json.contains(special) {
        return json;
    }
    json.chars().map(|c| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

/// The metadata that makes the server enforce a precondition.
fn guards(precondition: &Precondition, operation: &Packed) -> BTreeMap<&'static str, String> {
    let mut guards = BTreeMap::new();
    match precondition {
        Precondition::Version { uid, version } => {
            guards.extend((!uid.is_empty()).then(|| ("uid", uid.clone())));
            guards.extend((*version != 0).then(|| ("resourceVersion", version.to_string())));
        }
        // No object has version 1, so this apply creates or conflicts. Unlike a POST, it leaves fields that later
        // applies can remove.
        Precondition::Absent if matches!(operation, Packed::Apply(_)) => {
            guards.insert("resourceVersion", "1".into());
        }
        Precondition::Absent | Precondition::None => {}
    }
    guards
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kubewright_model::contract::Operation;
    use kubewright_model::object::{Filter, Kind};
    use serde_json::Value;

    use super::*;

    fn roles() -> Arc<ServedKind> {
        let kind = Kind::new("rbac.authorization.k8s.io/v1", "Role");
        Arc::new(ServedKind { kind, plural: "roles".into(), namespaced: true, subresources: Vec::new() })
    }

    #[test]
    fn a_name_stays_text_in_a_path_and_in_a_field_selector() {
        let key = Key::new(Some("a"), "x?y=1,z#");
        let base = "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles";
        assert_eq!(Request::object(&roles(), &key).uri(), format!("{base}/x%3Fy%3D1%2Cz%23"));
        let list = Request::collection(&Scope::new(roles(), &Filter::key(&key), None));
        assert_eq!(list.uri(), format!("{base}?fieldSelector=metadata.name%3Dx%3Fy%5C%3D1%5C%2Cz%23"));
    }

    fn guarded(operation: Operation) -> Result<Value, ApiError> {
        let precondition = Precondition::Version { uid: "u".into(), version: 9 };
        let mutation = Mutation { precondition, ..Mutation::new(roles(), Key::new(None, "r"), operation) };
        Ok(serde_json::from_slice(&Request::mutation(&mutation)?.body).unwrap())
    }

    #[test]
    fn a_guarded_merge_patch_keeps_its_nulls() {
        let body = guarded(Operation::MergePatch(json!({"metadata": {"labels": null}}))).unwrap();
        assert_eq!(body, json!({"metadata": {"labels": null, "uid": "u", "resourceVersion": "9"}}));
    }

    #[test]
    fn no_body_escapes_its_guards() {
        let guards = json!({"uid": "u", "resourceVersion": "9"});
        let forged =
            json!({"a": {"metadata": {}}, "b\"": "\"metadata\":{", "metadata": {"uid": "x", "resourceVersion": ""}});
        for mut body in [json!({}), forged] {
            let sent = guarded(Operation::Apply(body.clone())).unwrap();
            body["metadata"] = guards.clone();
            assert_eq!(sent, body);
        }
        assert_eq!(guarded(Operation::MergePatch(json!({"metadata": null}))).unwrap_err().code, 422);

        let guard = json!({"op": "add", "path": "/metadata/resourceVersion", "value": "9"});
        for mut steps in [vec![], vec![json!({"op": "add", "path": "/a", "value": [[]]})]] {
            let sent = guarded(Operation::JsonPatch(serde_json::from_value(json!(steps)).unwrap())).unwrap();
            steps.push(guard.clone());
            assert_eq!(sent, json!(steps));
        }
    }
}
