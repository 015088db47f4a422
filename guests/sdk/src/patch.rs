//! Merge patches from a before and an after.

use serde_json::Value;

/// The RFC 7386 merge patch that turns `before` into `after`. It leaves alone whatever neither of them has, so both
/// may be projections.
///
/// ```
/// # use kubewright_sdk::{merge_patch_between, prelude::*};
/// let before = json!({"data": {"same": "1", "changed": "1", "gone": "1"}});
/// let after = json!({"data": {"same": "1", "changed": "2"}});
/// assert_eq!(merge_patch_between(&before, &after), json!({"data": {"changed": "2", "gone": null}}));
/// ```
pub fn merge_patch_between(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    removed.chain(changed.map(|(key, value)| (key.clone(), merge_patch_between(&before[key], value)))).collect()
}
