//! Status conditions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not hold.
    False,
    /// The controller cannot tell.
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, in UpperCamelCase.
    pub r#type: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause, in UpperCamelCase.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    #[schemars(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
    /// The generation of the object that was evaluated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition, to be dated by [`Conditions::set`]. The status may be a `bool`.
    pub fn new(
        r#type: impl Into<String>,
        status: impl Into<ConditionStatus>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let (r#type, status, reason, message) = (r#type.into(), status.into(), reason.into(), message.into());
        Self { r#type, status, reason, message, last_transition_time: None, observed_generation: None }
    }

    /// Records the generation that was evaluated.
    #[must_use]
    pub fn observed(self, generation: i64) -> Self {
        Self { observed_generation: Some(generation), ..self }
    }
}

/// The conditions of an object, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    /// Replaces the condition of that type, or adds it at the end. `lastTransitionTime` moves only with the status,
    /// so start from the conditions that the object has, and a settled object gets no write.
    ///
    /// ```
    /// # use kubewright_sdk::prelude::*;
    /// let (early, late) = (Timestamp::from_millis(1000), Timestamp::from_millis(9000));
    /// let mut conditions = Conditions::default();
    /// conditions.set(Condition::new("Ready", false, "Pulling", ""), early);
    /// conditions.set(Condition::new("Ready", false, "Starting", ""), late);
    /// assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(early));
    /// conditions.set(Condition::new("Ready", true, "Running", ""), late);
    /// assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(late));
    /// ```
    pub fn set(&mut self, mut condition: Condition, now: Timestamp) {
        let unchanged = self.get(&condition.r#type).filter(|old| old.status == condition.status);
        condition.last_transition_time =
            unchanged.and_then(|old| old.last_transition_time).or(Some(now.whole_seconds()));
        match self.0.iter_mut().find(|old| old.r#type == condition.r#type) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// The condition of this type.
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether the condition of this type is there and holds.
    pub fn is_true(&self, r#type: &str) -> bool {
        self.get(r#type).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Removes the condition of this type.
    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
