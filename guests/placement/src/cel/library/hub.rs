//! The two functions that OCM adds: `scores` and `parseJSON`.

use std::collections::HashMap;

use cel::objects::KeyRef;
use serde_json::Value as Json;

use super::function::{Function, Outcome, given, method};
use super::state::State;
use super::value::Value::{self, Standard, Text};
use crate::api::ScoreItem;
use crate::cel::cost::{LIST_COST, MAP_COST};
use crate::cel::fault::{Fault, Limit, MAX_SCORE_NAMES};
use crate::cel::subject;

pub const FUNCTIONS: &[Function] = &[
    method(
        "scores",
        "dyn string -> list(dyn)",
        given!(in state, [Standard(cluster), Text(name)] => scores(cluster, name, state)),
    ),
    method("parseJSON", "string -> dyn", given!(in state, [Text(text)] => parse_json(text, state))),
];

fn field<'a>(of: &'a cel::Value, name: &str) -> Option<&'a cel::Value> {
    if let cel::Value::Map(map) = of { map.get(&KeyRef::String(name)) } else { None }
}

fn scores(cluster: &cel::Value, name: &str, State { scores, meter, .. }: &mut State) -> Outcome {
    let Some(cel::Value::String(cluster)) = field(cluster, "metadata").and_then(|metadata| field(metadata, "name"))
    else {
        return Err(Fault::NoOverload);
    };
    let objects = scores.read.get(name);
    if objects.is_none() && scores.read.len() == MAX_SCORE_NAMES {
        return Err(meter.pass(Limit::ScoreNames));
    }
    if !objects.is_some_and(|objects| objects.covers(cluster)) {
        scores.wanted = Some((name.to_owned(), cluster.to_string()));
    }
    let object = objects.and_then(|objects| objects.get(cluster));
    let items =
        &object.ok_or_else(|| Fault::new(format!("AddOnPlacementScore {cluster}/{name:.253} not found")))?.scores;
    // As for any call, one unit has been paid.
    meter.charge(LIST_COST + items.len() as u64 * (1 + MAP_COST) - 1)?;
    let as_map = |ScoreItem { name, value }: &ScoreItem| {
        HashMap::from([("name", name.as_str().into()), ("value", cel::Value::Int((*value).into()))])
    };
    Ok(Value::list(items.iter().map(as_map)))
}

fn parse_json(text: &str, state: &mut State) -> Outcome {
    state.meter.charge((text.chars().count() as u64).div_ceil(10).saturating_sub(1))?;
    let json = serde_json::from_str(text).map_err(|error| Fault::new(format!("invalid JSON: {error}")))?;
    state.meter.charge(structure_cost(&json))?;
    cel::Value::try_from(&*subject::value_of(&json, true)).map(Value::from).map_err(Fault::new)
}

fn structure_cost(json: &Json) -> u64 {
    match json {
        Json::Array(items) => LIST_COST + items.iter().map(structure_cost).sum::<u64>(),
        Json::Object(fields) => MAP_COST + fields.values().map(structure_cost).sum::<u64>(),
        _ => 0,
    }
}
