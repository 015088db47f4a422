//! The fields of an object as server-side apply sees them: how values merge, and the paths that managers own.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The way to a field, in the segments of `fieldsV1`: `f:name`, `k:{"name":"web"}`, `v:"member"`. A last segment of
/// `.` stands for a mapping or an element itself, without its content.
pub type Path = Vec<String>;
pub type FieldSet = BTreeSet<Path>;

const ITSELF: &str = ".";

/// The merge keys of Kubernetes' own lists, by the list's name. The first row whose first key fits is used.
const BUILTIN_LIST_KEYS: &[(&str, &[&str])] = &[
    ("conditions", &["type"]),
    ("containers", &["name"]),
    ("env", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("ownerReferences", &["uid"]),
    ("ports", &["containerPort", "protocol"]),
    ("ports", &["port", "protocol"]),
    ("secrets", &["name"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
];

/// What is known of how the value at one place merges.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    /// A whole object, with its CRD's schema if it has one.
    Root(Option<&'a Value>),
    Schema(&'a Value),
    /// The field of this name in one of Kubernetes' own types.
    Builtin(&'a str),
}

impl<'a> Shape<'a> {
    fn field(self, name: &'a str) -> Self {
        match self {
            Self::Root(Some(_)) if name == "metadata" => Self::Builtin(name),
            Self::Root(Some(schema)) | Self::Schema(schema) => {
                Self::Schema(schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]))
            }
            Self::Root(None) | Self::Builtin(_) => Self::Builtin(name),
        }
    }

    fn element(self) -> Self {
        match self {
            Self::Schema(schema) => Self::Schema(&schema["items"]),
            _ => Self::Builtin(""),
        }
    }

    fn is_atomic_map(self) -> bool {
        matches!(self, Self::Schema(schema) if schema["x-kubernetes-map-type"] == "atomic")
    }

    /// The segment of each element, unless the list is atomic.
    fn segments(self, list: &[Value]) -> Option<Vec<String>> {
        let keys: Vec<&str> = match self {
            Self::Builtin("finalizers") => Vec::new(),
            Self::Schema(schema) if schema["x-kubernetes-list-type"] == "set" => Vec::new(),
            Self::Schema(schema) => {
                schema["x-kubernetes-list-map-keys"].as_array()?.iter().filter_map(Value::as_str).collect()
            }
            Self::Builtin(name) => {
                let fits = |keys: &[&str]| list.iter().all(|element| element.get(keys[0]).is_some());
                BUILTIN_LIST_KEYS.iter().find(|(list, keys)| *list == name && fits(keys))?.1.to_vec()
            }
            Self::Root(_) => return None,
        };
        let segment = |element: &Value| match keys.as_slice() {
            [] => format!("v:{element}"),
            keys => format!("k:{}", keys.iter().map(|key| (*key, key_of(element, key))).collect::<Value>()),
        };
        Some(list.iter().map(segment).collect())
    }
}

/// A port's protocol is part of its key even when it is left to the default.
fn key_of(element: &Value, key: &str) -> Value {
    element.get(key).cloned().unwrap_or_else(|| if key == "protocol" { "TCP".into() } else { Value::Null })
}

/// The fields that a value sets, but for those in the parts of its mappings that `known` has too.
pub fn fields_of(value: &Value, known: &Value, shape: Shape) -> FieldSet {
    fn walk(value: &Value, known: &Value, shape: Shape, path: &mut Path, fields: &mut FieldSet) {
        if let Some(map) = value.as_object().filter(|map| !map.is_empty() && !shape.is_atomic_map()) {
            for (name, child) in map.iter().filter(|(name, child)| known.get(name) != Some(child)) {
                path.push(format!("f:{name}"));
                walk(child, &known[name], shape.field(name), path, fields);
                path.pop();
            }
        } else if let Some((list, segments)) = value.as_array().and_then(|list| Some((list, shape.segments(list)?))) {
            for (element, segment) in list.iter().zip(segments) {
                let keyed = segment.starts_with("k:");
                path.push(segment);
                if keyed {
                    fields.insert([path.as_slice(), &[ITSELF.into()]].concat());
                    walk(element, &Value::Null, shape.element(), path, fields);
                } else {
                    fields.insert(path.clone());
                }
                path.pop();
            }
        } else {
            fields.insert(path.clone());
        }
    }
    let mut fields = FieldSet::new();
    walk(value, known, shape, &mut Path::new(), &mut fields);
    fields
}

/// Lays an applied value over a live one.
pub fn merge(live: &mut Value, applied: &Value, shape: Shape) {
    match (live, applied) {
        (Value::Object(live), Value::Object(applied)) if !shape.is_atomic_map() => {
            for (name, value) in applied {
                if value.is_null() {
                    live.remove(name);
                } else {
                    merge(live.entry(name).or_insert(Value::Null), value, shape.field(name));
                }
            }
        }
        (Value::Array(live), Value::Array(applied)) => match shape.segments(applied) {
            None => live.clone_from(applied),
            Some(segments) => {
                for (element, segment) in applied.iter().zip(segments) {
                    match position(live, &segment) {
                        Some(index) => merge(&mut live[index], element, shape.element()),
                        None => live.push(element.clone()),
                    }
                }
            }
        },
        (live, _) => *live = applied.clone(),
    }
}

fn position(list: &[Value], segment: &str) -> Option<usize> {
    let (tag, json) = segment.split_once(':')?;
    match (tag, kubewright_model::json::parse(json).ok()?) {
        ("k", Value::Object(keys)) => {
            list.iter().position(|element| keys.iter().all(|(key, value)| key_of(element, key) == *value))
        }
        ("v", member) => list.iter().position(|element| *element == member),
        _ => None,
    }
}

fn lookup<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, segment| match segment.strip_prefix("f:") {
        Some(name) => value.get(name),
        None if segment == ITSELF => Some(value),
        None => value.get(position(value.as_array()?, segment)?),
    })
}

/// Whether a write changed or removed the field. To own an empty mapping is not to own what others put in it.
pub fn differs(before: &Value, after: &Value, path: &[String]) -> bool {
    match (lookup(before, path), lookup(after, path)) {
        (Some(_), Some(_)) if path.last().is_some_and(|last| last == ITSELF) => false,
        (Some(Value::Object(before)), Some(Value::Object(_))) if before.is_empty() => false,
        (before, after) => before != after,
    }
}

/// Removes a field that its manager let go of, unless something at or below it is still owned, and the mappings and
/// lists that this empties.
pub fn release(object: &mut Value, path: &[String], owned: &FieldSet) {
    let mut path = path.strip_suffix(&[ITSELF.into()]).unwrap_or(path);
    let is_owned = |path: &[String]| owned.range(path.to_vec()..).next().is_some_and(|next| next.starts_with(path));
    while let Some((_, parent)) = path.split_last().filter(|_| !is_owned(path)) {
        remove(object, path);
        match lookup(object, parent) {
            Some(Value::Object(map)) if map.is_empty() => path = parent,
            Some(Value::Array(list)) if list.is_empty() => path = parent,
            _ => return,
        }
    }
}

fn remove(value: &mut Value, path: &[String]) -> Option<Value> {
    let (segment, rest) = path.split_first()?;
    match (value, segment.strip_prefix("f:")) {
        (Value::Object(map), Some(name)) if rest.is_empty() => map.remove(name),
        (Value::Object(map), Some(name)) => remove(map.get_mut(name)?, rest),
        (Value::Array(list), None) => {
            let index = position(list, segment)?;
            if rest.is_empty() { Some(list.remove(index)) } else { remove(&mut list[index], rest) }
        }
        _ => None,
    }
}

/// Reads a `fieldsV1` tree.
pub fn decode(tree: &Value) -> FieldSet {
    let mut fields = FieldSet::new();
    for (segment, child) in tree.as_object().into_iter().flatten() {
        let below = decode(child);
        if below.is_empty() {
            fields.insert(vec![segment.clone()]);
        }
        fields.extend(below.into_iter().map(|rest| [vec![segment.clone()], rest].concat()));
    }
    fields
}

/// Writes a `fieldsV1` tree.
pub fn encode(fields: &FieldSet) -> Value {
    let mut tree = Value::Object(Map::new());
    for path in fields {
        let leaf = path.iter().fold(&mut tree, |node, segment| &mut node[segment]);
        *leaf = Value::Object(Map::new());
    }
    tree
}

/// A path as the API server's messages spell it.
pub fn display(path: &[String]) -> String {
    let spell = |segment: &String| match segment.strip_prefix("f:") {
        Some(name) => format!(".{name}"),
        None => segment.get(2..).map(|key| format!("[{key}]")).unwrap_or_default(),
    };
    path.iter().map(spell).collect()
}

/// Makes one field of a mapping as it is in another: the same, or absent.
pub fn copy(from: &Value, to: &mut Value, field: &str) {
    let Some(to) = to.as_object_mut() else { return };
    match from.get(field) {
        Some(value) => to.insert(field.to_owned(), value.clone()),
        None => to.remove(field),
    };
}
