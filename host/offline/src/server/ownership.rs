//! Who owns which field: server-side apply, and the `managedFields` that every write leaves.

use serde_json::{Value, json};

use super::fields::{self, FieldSet, Shape};

/// The metadata that a manager can own. The rest is the server's.
const OWNABLE_METADATA: [&str; 4] = ["f:annotations", "f:finalizers", "f:labels", "f:ownerReferences"];

/// The author of a write.
#[derive(Clone, Copy)]
pub struct Manager<'a> {
    pub name: &'a str,
    pub subresource: Option<&'a str>,
}

/// One entry of `managedFields`.
struct Entry {
    header: Value,
    fields: FieldSet,
}

/// Applies `applied` to `live`. The error lists the conflicts with other managers.
pub fn apply(live: &Value, applied: &Value, manager: Manager, force: bool, shape: Shape) -> Result<Value, String> {
    let mut object = live.clone();
    fields::merge(&mut object, applied, shape);
    let mut entries = read(live);
    let own = entry_index(&mut entries, manager, "Apply", &applied["apiVersion"]);
    let previous = std::mem::take(&mut entries[own].fields);

    let mut conflicts = Vec::new();
    for Entry { header, fields } in &mut entries {
        let taken = fields.extract_if(.., |path| fields::differs(live, &object, path));
        conflicts.extend(taken.map(|path| format!("conflict with {}: {}", header["manager"], fields::display(&path))));
    }
    if !force && !conflicts.is_empty() {
        return Err(format!("Apply failed: {}", conflicts.join("; ")));
    }

    entries[own].fields = ownable(applied, &Value::Null, shape);
    let owned: FieldSet = entries.iter().flat_map(|entry| entry.fields.iter().cloned()).collect();
    for path in previous.difference(&owned) {
        fields::release(&mut object, path, &owned);
    }
    write(&mut object, entries);
    Ok(object)
}

/// Books a create or a patch: its manager takes the fields that it changed. A patch may edit the entries themselves.
pub fn update(before: &Value, after: &mut Value, manager: Manager, shape: Shape) {
    let mut entries = Some(read(after)).filter(|entries| !entries.is_empty()).unwrap_or_else(|| read(before));
    for entry in &mut entries {
        entry.fields.retain(|path| !fields::differs(before, after, path));
    }
    let own = entry_index(&mut entries, manager, "Update", &after["apiVersion"]);
    entries[own]
        .fields
        .extend(ownable(after, before, shape).into_iter().filter(|path| fields::differs(before, after, path)));
    write(after, entries);
}

/// The fields that an object sets and a manager can own. Those that `known` has too may be left out.
pub fn ownable(object: &Value, known: &Value, shape: Shape) -> FieldSet {
    let mut fields = fields::fields_of(object, known, shape);
    fields.retain(|path| match path.first().map(String::as_str) {
        Some("f:metadata") => path.get(1).is_some_and(|field| OWNABLE_METADATA.contains(&field.as_str())),
        Some("f:apiVersion" | "f:kind") | None => false,
        Some(_) => true,
    });
    fields
}

fn entry_index(entries: &mut Vec<Entry>, manager: Manager, operation: &str, api_version: &Value) -> usize {
    let found = entries.iter().position(|Entry { header, .. }| {
        header["manager"] == manager.name
            && header["operation"] == operation
            && header["subresource"].as_str() == manager.subresource
    });
    found.unwrap_or_else(|| {
        let mut header =
            json!({"manager": manager.name, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1"});
        if let Some(subresource) = manager.subresource {
            header["subresource"] = subresource.into();
        }
        entries.push(Entry { header, fields: FieldSet::new() });
        entries.len() - 1
    })
}

fn read(object: &Value) -> Vec<Entry> {
    let entries =
        object["metadata"]["managedFields"].as_array().into_iter().flatten().filter(|entry| entry.is_object());
    entries.map(|entry| Entry { header: entry.clone(), fields: fields::decode(&entry["fieldsV1"]) }).collect()
}

/// Entries are sorted, so that the order of independent writes does not show in the result.
fn write(object: &mut Value, mut entries: Vec<Entry>) {
    entries.retain(|entry| !entry.fields.is_empty());
    entries
        .sort_by_cached_key(|entry| ["operation", "manager", "subresource"].map(|key| entry.header[key].to_string()));
    let encode = |Entry { mut header, fields }| {
        header["fieldsV1"] = fields::encode(&fields);
        header
    };
    let Some(metadata) = object["metadata"].as_object_mut() else { return };
    if entries.is_empty() {
        metadata.remove("managedFields");
    } else {
        metadata.insert("managedFields".into(), entries.into_iter().map(encode).collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape::Root(None);

    fn by(name: &str) -> Manager<'_> {
        Manager { name, subresource: None }
    }

    fn applied(live: &Value, manager: &str, spec: Value) -> Result<Value, String> {
        apply(live, &json!({"apiVersion": "v1", "metadata": {"name": "x"}, "spec": spec}), by(manager), false, SHAPE)
    }

    #[test]
    fn a_field_goes_when_its_last_owner_drops_it() {
        let live = applied(&json!({}), "a", json!({"shared": 1, "own": {"deep": 2}, "kept": 3})).unwrap();
        let live = applied(&live, "b", json!({"shared": 1})).unwrap();
        assert_eq!(applied(&live, "a", json!({"kept": 3})).unwrap()["spec"], json!({"shared": 1, "kept": 3}));
    }

    #[test]
    fn changing_another_managers_field_needs_force() {
        let live = applied(&json!({}), "a", json!({"size": 1})).unwrap();
        assert_eq!(
            applied(&live, "b", json!({"size": 2})).unwrap_err(),
            r#"Apply failed: conflict with "a": .spec.size"#
        );
        let forced = apply(&live, &json!({"spec": {"size": 2}}), by("b"), true, SHAPE).unwrap();
        assert_eq!(forced["spec"]["size"], 2);
        assert_eq!(read(&forced).iter().map(|entry| &entry.header["manager"]).collect::<Vec<_>>(), ["b"]);
    }

    #[test]
    fn keyed_lists_merge_by_element_and_keep_what_others_added() {
        let containers = json!({"containers": [{"name": "web", "image": "v1"}, {"name": "old"}]});
        let mut live = applied(&json!({}), "a", containers).unwrap();
        live["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
        let live = applied(&live, "a", json!({"containers": [{"name": "web", "image": "v2"}]})).unwrap();
        assert_eq!(live["spec"]["containers"], json!([{"name": "web", "image": "v2", "imagePullPolicy": "Always"}]));
        let owned =
            json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: {".": {}, "f:image": {}, "f:name": {}}}}});
        assert_eq!(live["metadata"]["managedFields"][0]["fieldsV1"], owned);
    }

    #[test]
    fn a_patch_takes_what_it_changes_out_of_the_appliers_entry() {
        let before = applied(&json!({}), "a", json!({"edited": 1, "removed": 1, "same": 1})).unwrap();
        let mut after = before.clone();
        after["spec"] = json!({"edited": 2, "same": 1});
        update(&before, &mut after, by("editor"), SHAPE);
        let entries = &after["metadata"]["managedFields"];
        assert_eq!(entries[0]["fieldsV1"], json!({"f:spec": {"f:same": {}}}));
        assert_eq!(entries[1]["fieldsV1"], json!({"f:spec": {"f:edited": {}}}));
    }
}
