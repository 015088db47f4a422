//! The functions that expressions may call: exactly those that OCM enables.
//!
//! The crate evaluates the [`standard`] ones. `kube-cel` has Kubernetes' libraries, but only for an older version of
//! the crate, so they are here.

mod formats;
mod hub;
mod lists;
mod network;
mod patterns;
mod quantities;
mod standard;
mod urls;
mod value;
mod versions;

use std::sync::LazyLock;

use cel::common::types::Type;
use cel::{DeclarationError, Env};

pub use self::patterns::check_pattern;
use self::value::Value;
use super::Fault;
use super::meter::Meter;

/// `@call(index, arguments…)` runs one of our functions.
pub const CALL: &str = "@call";

/// The types that `<` orders.
const COMPARABLE: &[&str] = &["int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes"];

static FUNCTIONS: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    let libraries = [
        standard::FUNCTIONS,
        lists::FUNCTIONS,
        patterns::FUNCTIONS,
        urls::FUNCTIONS,
        quantities::FUNCTIONS,
        network::FUNCTIONS,
        formats::FUNCTIONS,
        versions::FUNCTIONS,
        hub::FUNCTIONS,
    ];
    libraries.into_iter().flatten().collect()
});

/// What our functions share.
#[derive(Default)]
pub struct State {
    pub meter: Meter,
    pub scores: hub::Scores,
    patterns: patterns::Cache,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Global,
    /// The receiver is the first argument.
    Method,
}

type Outcome = Result<Value, Fault>;
type Run = fn(&[Value], &mut State) -> Outcome;

pub struct Function {
    name: &'static str,
    pub style: Style,
    /// Signatures, separated by `|`: see `Unifier::instantiate`.
    signatures: &'static str,
    /// What `T` stands for in the signatures.
    each: &'static [&'static str],
    /// `None` if the [`environment`] has it.
    pub run: Option<Run>,
}

const fn global(name: &'static str, signatures: &'static str, run: Run) -> Function {
    Function { name, style: Style::Global, signatures, each: &[""], run: Some(run) }
}

const fn method(name: &'static str, signatures: &'static str, run: Run) -> Function {
    Function { style: Style::Method, ..global(name, signatures, run) }
}

impl Function {
    const fn for_each(self, each: &'static [&'static str]) -> Function {
        Function { each, ..self }
    }

    /// Each signature, with each meaning of `T`.
    pub fn signatures(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.signatures.split('|').flat_map(|signature| self.each.iter().map(move |each| (signature, *each)))
    }
}

pub fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.set_error_on_duplicate_map_keys(false);
    env.add_extension(cel::extensions::strings)?;
    env.add_extension(lists::searches)?;
    env.add_type(Type::new_opaque_type(value::IP))?;
    env.add_type(Type::new_opaque_type(value::CIDR))?;
    Ok(env)
}

/// The functions of this name, each with its index.
pub fn named(name: &str) -> impl Iterator<Item = (usize, &'static Function)> {
    FUNCTIONS.iter().copied().enumerate().filter(move |(_, function)| function.name == name)
}

/// Runs the function at `index`. Where a `dyn` argument turns out not to fit it, later ones of its name are tried.
pub fn run(index: usize, arguments: &[Value], state: &mut State) -> Outcome {
    let namesakes = FUNCTIONS[index..].iter().filter(|function| function.name == FUNCTIONS[index].name);
    let mut outcomes = namesakes.filter_map(|function| function.run).map(|run| run(arguments, state));
    outcomes.find(|outcome| !matches!(outcome, Err(Fault::NoOverload))).unwrap_or(Err(Fault::NoOverload))
}

/// A function's body: patterns over its arguments. Arguments that fit none are a [`Fault::NoOverload`].
macro_rules! given {
    (in $state:pat, $($arguments:pat => $result:expr),+ $(,)?) => {
        |arguments, $state| match arguments {
            $($arguments => $result,)+
            _ => Err($crate::cel::Fault::NoOverload),
        }
    };
    ($($arguments:pat => $result:expr),+ $(,)?) => { given!(in _, $($arguments => $result),+) };
}
use given;

fn not_a(kind: &str, text: &str) -> Fault {
    Fault::new(format!("'{text:.64}' is not a valid {kind}"))
}
