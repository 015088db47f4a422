//! The type checker. It refuses what cel-go refuses, and points calls of our own functions at the [`library`].

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, operators};
use itertools::Itertools;

use super::library::{self, CALL, Style};
use super::template::check_template;
use super::tree::{CLUSTER_VARIABLE, as_text, number};
use super::types::{Type, Unifier};

/// Nested macros can double a type at every step.
const MAX_TYPE_SIZE: usize = 512;

/// The names that stand for types, as in `type(x) == int`.
const TYPE_NAMES: &str = "bool bytes double int list map null_type optional_type string type uint \
    google.protobuf.Duration google.protobuf.Timestamp net.CIDR net.IP";

type Checked = Result<Type, String>;

pub fn check(expression: &mut IdedExpr) -> Result<(), String> {
    let cluster = (CLUSTER_VARIABLE.into(), Type::map(Type::Simple("string"), Type::Dyn));
    Checker { types: Unifier::default(), scope: vec![cluster], items: Vec::new() }.check(expression).map(drop)
}

struct Checker {
    types: Unifier,
    /// The variables in reach, the innermost last.
    scope: Vec<(String, Type)>,
    /// The types of the items in the latest list literal.
    items: Vec<Type>,
}

impl Checker {
    fn check(&mut self, expression: &mut IdedExpr) -> Checked {
        if self.dotted_name(expression).is_some_and(|name| TYPE_NAMES.split(' ').any(|known| known == name)) {
            return Ok(Type::Simple("type"));
        }
        let found = match &mut expression.expr {
            Expr::Literal(literal) => type_of(literal),
            Expr::Ident(name) => self.variable(name).ok_or_else(|| undeclared(name))?.clone(),
            Expr::Select(select) => self.select(&mut select.operand, &select.field, false)?,
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => self.list(list)?,
            Expr::Map(map) => self.map(map)?,
            Expr::Comprehension(fold) => self.fold(fold)?,
            Expr::Struct(message) => return Err(undeclared(&message.type_name)),
            Expr::Unspecified => return Err("the expression is incomplete".into()),
        };
        let found = self.types.resolve(&found);
        if found.size() > MAX_TYPE_SIZE { Err("the expression's type is too large".into()) } else { Ok(found) }
    }

    fn variable(&self, name: &str) -> Option<&Type> {
        let (reach, name) = name.strip_prefix('.').map_or((&self.scope[..], name), |global| (&self.scope[..1], global));
        reach.iter().rfind(|(declared, _)| declared == name).map(|(_, found)| found)
    }

    /// `a.b.c` as text, unless `a` is a variable.
    fn dotted_name(&self, mut expression: &IdedExpr) -> Option<String> {
        let mut parts = Vec::new();
        while let Expr::Select(select) = &expression.expr {
            parts.push(select.field.as_str());
            expression = &select.operand;
        }
        let Expr::Ident(root) = &expression.expr else { return None };
        self.variable(root).is_none().then(|| [root.trim_start_matches('.')].iter().chain(parts.iter().rev()).join("."))
    }

    fn select(&mut self, operand: &mut IdedExpr, field: &str, optional: bool) -> Checked {
        let outer = self.check(operand)?;
        let (container, optional) = match &outer {
            Type::Optional(inner) => (&**inner, true),
            other => (other, optional),
        };
        let value = match container {
            Type::Map(_, value) => Type::clone(value),
            Type::Dyn | Type::Variable(_) if self.types.fits(&Type::Dyn, container) => Type::Dyn,
            other => return Err(format!("type '{other}' has no field '{field}'")),
        };
        Ok(if optional { Type::optional(value) } else { value })
    }

    fn call(&mut self, call: &mut CallExpr) -> Checked {
        if let (operators::OPT_SELECT, [operand, field]) = (call.func_name.as_str(), &mut call.args[..]) {
            return self.select(operand, as_text(field).unwrap_or_default(), true);
        }
        let namespace = call.target.as_deref().and_then(|target| self.dotted_name(target));
        let qualified = namespace.map(|namespace| format!("{namespace}.{}", call.func_name));
        if let Some(name) = qualified.filter(|name| library::named(name).next().is_some()) {
            (call.func_name, call.target) = (name, None);
        }
        let name = call.func_name.trim_start_matches('.');
        library::named(name).next().ok_or_else(|| undeclared(name))?;
        let style = if call.target.is_some() { Style::Method } else { Style::Global };
        let arguments = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        let given: Vec<Type> = arguments.map(|argument| self.check(argument)).try_collect()?;

        let mut fitting = Vec::new();
        for (index, function) in library::named(name).filter(|(_, function)| function.style == style) {
            for (signature, each) in function.signatures() {
                let (parameters, result) = self.types.instantiate(signature, each);
                if self.types.all_fit(&given, &parameters) {
                    fitting.push((function.run.map(|_| index), self.types.resolve(&result)));
                }
            }
        }
        let Some((first, result)) = fitting.first() else {
            return Err(format!("no overload of '{name}' takes ({})", given.iter().join(", ")));
        };
        self.check_constants(call)?;
        if let Some(index) = first {
            call.args.splice(..0, [number(*index as u64)].into_iter().chain(call.target.take().map(|target| *target)));
            call.func_name = CALL.into();
        }
        Ok(if fitting.iter().all(|(_, other)| other == result) { result.clone() } else { Type::Dyn })
    }

    fn check_constants(&self, call: &CallExpr) -> Result<(), String> {
        match (call.func_name.as_str(), call.target.as_deref().and_then(as_text), call.args.first()) {
            ("find" | "findAll", _, Some(pattern)) => as_text(pattern).map_or(Ok(()), library::check_pattern),
            ("format", Some(template), Some(IdedExpr { expr: Expr::List(_), .. })) => {
                check_template(template, &self.items)
            }
            _ => Ok(()),
        }
    }

    /// Checks one member of a literal. An optional one (`?x`) counts as its content.
    fn member(&mut self, expression: &mut IdedExpr, optional: bool) -> Checked {
        match self.check(expression)? {
            Type::Optional(inner) if optional => Ok(Type::clone(&inner)),
            other if optional && other != Type::Dyn => Err(format!("expected an optional, found '{other}'")),
            other => Ok(other),
        }
    }

    /// The type that covers all members of a literal. Members that do not fit together are `dyn`.
    fn common(&mut self, members: Vec<Type>) -> Type {
        let widen = |so_far: Type, next: Type| {
            if self.types.fits(&so_far, &next) { so_far.most_general(next) } else { Type::Dyn }
        };
        members.into_iter().reduce(widen).unwrap_or_else(|| self.types.fresh())
    }

    fn list(&mut self, ListExpr { elements, optional_indices }: &mut ListExpr) -> Checked {
        let members = elements.iter_mut().enumerate();
        self.items = members.map(|(index, item)| self.member(item, optional_indices.contains(&index))).try_collect()?;
        Ok(Type::list(self.common(self.items.clone())))
    }

    fn map(&mut self, map: &mut MapExpr) -> Checked {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for entry in &mut map.entries {
            let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err("a map cannot have fields".into()) };
            keys.push(self.check(&mut entry.key)?);
            values.push(self.member(&mut entry.value, entry.optional)?);
        }
        Ok(Type::map(self.common(keys), self.common(values)))
    }

    fn fold(&mut self, fold: &mut ComprehensionExpr) -> Checked {
        let range = self.check(&mut fold.iter_range)?;
        let item = match &range {
            Type::List(item) | Type::Map(item, _) => Type::clone(item),
            Type::Dyn | Type::Variable(_) if self.types.fits(&Type::Dyn, &range) => Type::Dyn,
            other => return Err(format!("cannot loop over type '{other}'")),
        };
        let accumulator = self.check(&mut fold.accu_init)?;
        self.scope.extend([(fold.accu_var.clone(), accumulator), (fold.iter_var.clone(), item)]);
        self.check(&mut fold.loop_cond)?;
        self.check(&mut fold.loop_step)?;
        let result = self.check(&mut fold.result)?;
        self.scope.truncate(self.scope.len() - 2);
        Ok(result)
    }
}

fn type_of(literal: &LiteralValue) -> Type {
    Type::Simple(match literal {
        LiteralValue::Null => return Type::Null,
        LiteralValue::Boolean(_) => "bool",
        LiteralValue::Bytes(_) => "bytes",
        LiteralValue::Double(_) => "double",
        LiteralValue::Int(_) => "int",
        LiteralValue::String(_) => "string",
        LiteralValue::UInt(_) => "uint",
    })
}

fn undeclared(name: &str) -> String {
    format!("undeclared reference to '{name}'")
}
