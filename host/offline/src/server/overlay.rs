//! Laying a file over an object that exists, with the effect of `kubectl apply`.

use serde_json::Value;

use super::fields::{self, FieldSet, Shape};
use super::ownership::{self, Manager};
use super::{builtin, schema};

const KUBECTL: Manager = Manager { name: "kubectl", subresource: None };
/// A file that was saved from a cluster holds these, and they are out of date.
const STALE_METADATA: [&str; 5] = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// Merges the file into the object. `null` removes a field, and so does leaving out one that kubectl applied before,
/// unless the object cannot do without it: such a file is taken for a fragment.
pub fn lay_over(live: &Value, mut file: Value, schema: Option<&Value>) -> Value {
    let shape = Shape::Root(schema);
    if let Some(metadata) = file["metadata"].as_object_mut() {
        metadata.retain(|field, _| !STALE_METADATA.contains(&field.as_str()));
    }
    let mut merged = live.clone();
    fields::merge(&mut merged, &file, shape);

    let (mut pruned, mut kept) = (merged.clone(), fields::fields_of(&file, &Value::Null, shape));
    kept.extend(
        file["stringData"].as_object().into_iter().flatten().map(|(key, _)| vec!["f:data".into(), format!("f:{key}")]),
    );
    for path in applied_before(live, shape).difference(&kept) {
        fields::release(&mut pruned, path, &kept);
    }
    let flaws = |object: &Value| schema.map_or(0, |schema| schema::conform(&mut object.clone(), schema).len());
    let lost = |field: &str| pruned["spec"].get(field).is_none() && merged["spec"].get(field).is_some();
    let is_fragment = flaws(&pruned) > flaws(&merged) || (schema.is_none() && (lost("selector") || lost("containers")));

    let mut object = if is_fragment { merged } else { pruned };
    // A failure here shows again when the caller checks the result.
    builtin::conform(&mut object).ok();
    ownership::update(live, &mut object, KUBECTL, shape);
    object
}

fn applied_before(live: &Value, shape: Shape) -> FieldSet {
    let annotation = live["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
    let mut applied =
        annotation.and_then(|json| kubewright_model::json::parse(json).ok()).map_or_else(FieldSet::new, |mut last| {
            builtin::drop_empty_metadata(&mut last);
            ownership::ownable(&last, &Value::Null, shape)
        });
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let server_side = entries.filter(|entry| entry["manager"] == KUBECTL.name && entry["operation"] == "Apply");
    applied.extend(
        server_side.filter(|entry| entry["subresource"].is_null()).flat_map(|entry| fields::decode(&entry["fieldsV1"])),
    );
    applied
}
