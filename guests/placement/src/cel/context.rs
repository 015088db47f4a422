//! Runs prepared expressions on the crate's evaluator.

use std::cell::LazyCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cel::common::types::{CelBool, CelBytes, CelList, CelMap, CelOptional, CelString, CelUInt};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, FunctionContext, IdedExpr};
use itertools::Itertools;
use kubewright_sdk::ReadError;

use super::cost::{ITEMS, KEYED, PAY, WEIGH};
use super::fault::{Fault, Verdict};
use super::library::{self, CALL, State};
use super::subject;
use super::tree::CLUSTER_VARIABLE;
use crate::add_on_scores::ByCluster;

/// What any value weighs, besides its contents.
const BASE_WEIGHT: usize = 16;

type Answer<'c, 'v> = Result<CowVal<'c, 'v>, ExecutionError>;
type Hook = for<'c, 'v> fn(Vec<CowVal<'c, 'v>>, &mut State) -> Result<CowVal<'c, 'v>, Fault>;
type Callback = Box<dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> Answer<'c, 'v> + Send + Sync>;

/// Gives the AddOnPlacementScores of a name, which must cover the cluster that comes second.
pub type ReadScores<'a> = &'a dyn Fn(&str, &str) -> Result<Arc<ByCluster>, ReadError>;

/// What the evaluations of one Placement share.
pub struct Context {
    /// Most Placements have no expression.
    engine: LazyCell<Engine>,
}

impl Context {
    pub fn new() -> Self {
        Context { engine: LazyCell::new(Engine::new) }
    }

    pub(super) fn judge(
        &self,
        expressions: &[IdedExpr],
        cluster: &serde_json::Value,
        read_scores: ReadScores,
    ) -> Result<Verdict, ReadError> {
        let mut scope = self.engine.root.new_inner_scope();
        scope.add_variable_as_val(CLUSTER_VARIABLE, subject::value_of(cluster, false));
        // A function that the crate calls cannot reach the host, so it names the scores that it lacks.
        loop {
            let verdict = self.all_hold(expressions, &scope);
            let mut state = self.state();
            let Some((name, cluster)) = state.scores.wanted.take() else { return Ok(verdict) };
            let objects = read_scores(&name, &cluster)?;
            state.scores.read.insert(name, objects);
        }
    }

    fn all_hold(&self, expressions: &[IdedExpr], scope: &cel::Context) -> Verdict {
        self.state().meter.start_predicate();
        for expression in expressions {
            self.state().meter.start_expression();
            let result = cel::Value::resolve_val(expression, scope);
            self.state().meter.check()?;
            let result = result.map_err(fault)?;
            let not_bool = || Fault::new(format!("the result is of type {}, not bool", result.get_type().name()));
            if !result.downcast_ref::<CelBool>().ok_or_else(not_bool)?.inner() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// How much has been evaluated so far.
    pub fn work(&self) -> u64 {
        self.state().meter.total_work()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.engine.state)
    }
}

struct Engine {
    root: cel::Context<'static, 'static>,
    state: Arc<Mutex<State>>,
}

impl Engine {
    fn new() -> Engine {
        let state = Arc::new(Mutex::new(State::default()));
        let mut root = cel::Context::with_env(library::environment().expect("no overload is declared twice").into());
        let hooks: [(&str, Hook); 5] = [(PAY, pay), (WEIGH, weigh), (ITEMS, items), (KEYED, keyed), (CALL, call)];
        for (name, hook) in hooks {
            let state = state.clone();
            let callback: Callback = Box::new(move |call: &mut FunctionContext| {
                let answer = hook(std::mem::take(&mut call.args), &mut lock(&state));
                answer.map_err(|fault| ExecutionError::function_error(name, fault))
            });
            root.add_function(name, callback).expect("the crate has no function of this name");
        }
        Engine { root, state }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn fault(error: ExecutionError) -> Fault {
    match error {
        ExecutionError::FunctionError { function, message } if function == CALL || function == KEYED => {
            Fault::Error(message)
        }
        // Maps print in random order, and a status that changed with every pass would never rest.
        other => Fault::new(other.to_string().split("Map(").next().unwrap_or_default()),
    }
}

fn number(argument: &CowVal) -> Result<u64, Fault> {
    argument.downcast_ref::<CelUInt>().map(|number| *number.inner()).ok_or(Fault::NoOverload)
}

fn pay<'c, 'v>(arguments: Vec<CowVal<'c, 'v>>, state: &mut State) -> Result<CowVal<'c, 'v>, Fault> {
    state.meter.charge(number(&arguments[0])?)?;
    Ok(CowVal::Borrowed(&CelBool::TRUE))
}

fn weigh<'c, 'v>(mut arguments: Vec<CowVal<'c, 'v>>, state: &mut State) -> Result<CowVal<'c, 'v>, Fault> {
    let value = arguments.remove(0);
    state.meter.handle(weight(&*value))?;
    Ok(value)
}

fn items<'c, 'v>(arguments: Vec<CowVal<'c, 'v>>, state: &mut State) -> Result<CowVal<'c, 'v>, Fault> {
    let each = number(&arguments[1])?;
    let range = weigh(arguments, state)?;
    state.meter.charge(range.as_sizer().map_or(0, |items| items.size().inner().unsigned_abs()) * each)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    Ok(CowVal::owned(CelList::from(map.keys().sorted().map(|key| key.inner().clone_as_boxed()).collect_vec())))
}

fn keyed<'c, 'v>(mut arguments: Vec<CowVal<'c, 'v>>, _: &mut State) -> Result<CowVal<'c, 'v>, Fault> {
    let value = arguments.remove(0);
    let content = value.downcast_ref::<CelOptional>().map_or(Some(&*value), |optional| optional.option());
    if content.is_some_and(|content| content.downcast_ref::<CelList>().is_some()) {
        return Err(Fault::new("a list has no fields"));
    }
    Ok(value)
}

fn call<'c, 'v>(arguments: Vec<CowVal<'c, 'v>>, state: &mut State) -> Result<CowVal<'c, 'v>, Fault> {
    let given = arguments[1..].iter().map(|argument| cel::Value::try_from(&**argument).map(Into::into));
    let given: Vec<_> = given.try_collect().map_err(fault)?;
    let result = cel::Value::from(library::run(number(&arguments[0])? as usize, &given, state)?);
    result.try_into().map(CowVal::Owned).map_err(fault)
}

/// Roughly the bytes that a copy of the value takes.
fn weight(value: &dyn Val) -> usize {
    let text = || value.downcast_ref::<CelString>().map(|text| text.len());
    let list = || value.downcast_ref::<CelList>().map(|list| list.iter().map(|item| weight(&**item)).sum());
    let map = || {
        let entries = value.downcast_ref::<CelMap>()?.iter();
        Some(entries.map(|(key, value)| weight(key.inner()) + weight(&**value)).sum())
    };
    let optional = || value.downcast_ref::<CelOptional>()?.option().map(weight);
    let bytes = || value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len());
    BASE_WEIGHT + text().or_else(list).or_else(map).or_else(optional).or_else(bytes).unwrap_or(0)
}
