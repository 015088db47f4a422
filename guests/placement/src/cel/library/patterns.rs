//! `matches`, `find` and `findAll`, on patterns in Go's syntax.

use std::collections::BTreeMap;

use regex_automata::nfa::thompson::{self, WhichCaptures, pikevm};

use super::value::Value::{self, Bool, Int, Text};
use super::{Function, Outcome, State, given, global, method};
use crate::cel::Fault;

const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_CACHED: usize = 32;
/// A search may visit every state of the pattern at every byte of the text.
const STEPS_PER_UNIT_OF_WORK: u64 = 32;

pub const FUNCTIONS: &[Function] = &[
    global("matches", "string string -> bool", matches),
    method("matches", "string string -> bool", matches),
    method(
        "find",
        "string string -> string",
        given!(in state, [Text(text), Text(pattern)] => Ok(Value::text(find(text, pattern, 1, state)?.pop().unwrap_or("")))),
    ),
    method(
        "findAll",
        "string string -> list(string) | string string int -> list(string)",
        given! { in state,
            [Text(text), Text(pattern)] => find(text, pattern, usize::MAX, state).map(Value::list),
            [Text(text), Text(pattern), Int(count)] => {
                find(text, pattern, usize::try_from(*count).unwrap_or(usize::MAX), state).map(Value::list)
            },
        },
    ),
];

/// Compiled patterns, each with its scratch space.
#[derive(Default)]
pub struct Cache(BTreeMap<String, (pikevm::PikeVM, pikevm::Cache)>);

pub fn check_pattern(pattern: &str) -> Result<(), String> {
    compile(pattern).map(drop)
}

fn matches(arguments: &[Value], state: &mut State) -> Outcome {
    let [Text(text), Text(pattern)] = arguments else { return Err(Fault::NoOverload) };
    Ok(Bool(!find(text, pattern, 1, state)?.is_empty()))
}

fn find<'t>(text: &'t str, pattern: &str, count: usize, state: &mut State) -> Result<Vec<&'t str>, Fault> {
    let State { meter, patterns: Cache(cache), .. } = state;
    if !cache.contains_key(pattern) {
        let compiled = compile(pattern);
        meter.work(
            compiled.as_ref().map_or(MAX_COMPILED_BYTES / 16, |machine| machine.get_nfa().memory_usage()) as u64
        )?;
        let machine = compiled.map_err(Fault::new)?;
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let scratch = machine.create_cache();
        cache.insert(pattern.to_owned(), (machine, scratch));
    }
    let Some((machine, scratch)) = cache.get_mut(pattern) else { return Ok(Vec::new()) };
    meter.work(text.len() as u64 * machine.get_nfa().states().len() as u64 / STEPS_PER_UNIT_OF_WORK)?;
    Ok(machine.find_iter(scratch, text).take(count).map(|found| &text[found.range()]).collect())
}

fn compile(pattern: &str) -> Result<pikevm::PikeVM, String> {
    let limits =
        thompson::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES)).which_captures(WhichCaptures::Implicit);
    let invalid = || format!("'{pattern:.64}' is not a valid regular expression, or is too large");
    if pattern.len() > MAX_COMPILED_BYTES / 64 {
        return Err(invalid());
    }
    let syntax = regex_automata::util::syntax::Config::new().octal(true);
    let translated = from_go_syntax(pattern).ok_or_else(invalid)?;
    pikevm::PikeVM::builder().syntax(syntax).thompson(limits).build(&translated).map_err(|_| invalid())
}

/// Rewrites what the two syntaxes read differently: Go's `\d`, `\s`, `\w` and `\b` are ASCII, it has `\Q…\E`, a brace
/// that starts no repetition is plain, and classes have no set operations.
fn from_go_syntax(mut rest: &str) -> Option<String> {
    let mut out = String::new();
    let mut in_class = false;
    while let Some(next) = rest.chars().next() {
        let mut taken = next.len_utf8();
        match next {
            '\\' => taken = translate_escape(rest, &mut out)?,
            '[' if !in_class => {
                in_class = true;
                taken = ["[^]", "[]", "["].iter().find(|start| rest.starts_with(**start))?.len();
                out += &rest[..taken];
            }
            '[' if rest.starts_with("[:") && rest.contains(":]") => {
                taken = rest.find(":]")? + 2;
                out += &rest[..taken];
            }
            '[' | '&' | '~' if in_class => push_literal(next, &mut out),
            '{' if !in_class && !starts_repetition(rest) => push_literal(next, &mut out),
            // Go refuses a repetition of a repetition.
            '*' | '+' if !in_class && rest[1..].starts_with(['*', '+']) => return None,
            _ => {
                in_class &= next != ']';
                out.push(next);
            }
        }
        rest = &rest[taken..];
    }
    Some(out)
}

/// Translates the escape at the start of `rest`, and tells its length.
fn translate_escape(rest: &str, out: &mut String) -> Option<usize> {
    let escaped = rest[1..].chars().next()?;
    let mut taken = 1 + escaped.len_utf8();
    match escaped {
        'd' => *out += "[0-9]",
        'D' => *out += "[^0-9]",
        's' => *out += r"[\t\n\f\r ]",
        'S' => *out += r"[^\t\n\f\r ]",
        'w' => *out += "[0-9A-Za-z_]",
        'W' => *out += "[^0-9A-Za-z_]",
        'b' => *out += r"(?-u:\b)",
        'B' => *out += r"(?-u:\B)",
        '<' | '>' => out.push(escaped),
        'Q' => {
            let quoted = rest[2..].split(r"\E").next()?;
            quoted.chars().for_each(|character| push_literal(character, out));
            taken = rest.len().min(quoted.len() + 4);
        }
        // A back-reference, which neither engine has, must not pass for an octal escape.
        '1'..='9' if !rest[2..].starts_with(|c: char| c.is_digit(8)) => return None,
        _ => {
            if "pPx".contains(escaped) && rest[taken..].starts_with('{') {
                taken = rest.find('}')? + 1;
            }
            *out += &rest[..taken];
        }
    }
    Some(taken)
}

fn push_literal(character: char, out: &mut String) {
    *out += &format!(r"\x{{{:x}}}", u32::from(character));
}

fn starts_repetition(rest: &str) -> bool {
    let bounds = &rest[1..];
    bounds.starts_with(|c: char| c.is_ascii_digit())
        && bounds.trim_start_matches(|c: char| c == ',' || c.is_ascii_digit()).starts_with('}')
}
