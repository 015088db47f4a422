//! Static types, and the unification by which cel-go decides whether two of them fit.

use std::fmt;
use std::rc::Rc;

/// The static type of an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Known only at run time; fits everything.
    Dyn,
    Null,
    /// A type without parameters, by the name that signatures use: `int`, `URL`.
    Simple(&'static str),
    List(Rc<Type>),
    Map(Rc<Type>, Rc<Type>),
    Optional(Rc<Type>),
    /// Not inferred yet: an index into [`Unifier`].
    Variable(usize),
}

impl Type {
    pub fn list(element: Type) -> Type {
        Type::List(element.into())
    }

    pub fn map(key: Type, value: Type) -> Type {
        Type::Map(key.into(), value.into())
    }

    pub fn optional(inner: Type) -> Type {
        Type::Optional(inner.into())
    }

    fn parameters(&self) -> impl Iterator<Item = &Type> {
        let pair = match self {
            Type::List(only) | Type::Optional(only) => [Some(&**only), None],
            Type::Map(key, value) => [Some(&**key), Some(&**value)],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }

    /// How many names it takes to spell the type.
    pub fn size(&self) -> usize {
        1 + self.parameters().map(Type::size).sum::<usize>()
    }

    fn has_shape_of(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Simple(left), Type::Simple(right)) => left == right,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    fn is_nullable(&self) -> bool {
        match self {
            Type::Simple(name) => !matches!(*name, "bool" | "bytes" | "double" | "int" | "string" | "type" | "uint"),
            Type::List(_) | Type::Map(..) => false,
            _ => true,
        }
    }

    fn is_as_general_as(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Dyn | Type::Variable(_), _) => true,
            _ => {
                self.has_shape_of(other)
                    && self.parameters().zip(other.parameters()).all(|(a, b)| a.is_as_general_as(b))
            }
        }
    }

    /// Whichever of two fitting types says less.
    pub fn most_general(self, other: Type) -> Type {
        if self.is_as_general_as(&other) { self } else { other }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Dyn | Type::Variable(_) => f.write_str("dyn"),
            Type::Null => f.write_str("null"),
            Type::Simple(name) => f.write_str(name),
            Type::List(element) => write!(f, "list({element})"),
            Type::Map(key, value) => write!(f, "map({key}, {value})"),
            Type::Optional(inner) => write!(f, "optional({inner})"),
        }
    }
}

/// What the type variables of one expression stand for.
#[derive(Default)]
pub struct Unifier {
    bindings: Vec<Option<Type>>,
    /// The bindings that the current attempt has replaced.
    undo: Vec<(usize, Option<Type>)>,
}

impl Unifier {
    pub fn fresh(&mut self) -> Type {
        self.bindings.push(None);
        Type::Variable(self.bindings.len() - 1)
    }

    /// Reads a signature such as `list(A) int -> A`, giving the parameters and the result. `A` and `B` become fresh
    /// variables, and `T` stands for `each`.
    pub fn instantiate(&mut self, signature: &'static str, each: &'static str) -> (Vec<Type>, Type) {
        let variables = [self.fresh(), self.fresh()];
        let mut words = signature.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        let mut types: Vec<Type> = std::iter::from_fn(|| read_type(&mut words, &variables, each)).collect();
        let result = types.pop().unwrap_or(Type::Dyn);
        (types, result)
    }

    /// Whether each type fits its counterpart. Variables are bound only if all do.
    pub fn all_fit(&mut self, given: &[Type], wanted: &[Type]) -> bool {
        self.undo.clear();
        let fit = given.len() == wanted.len() && given.iter().zip(wanted).all(|(a, b)| self.unify(a, b));
        if !fit {
            for (variable, binding) in self.undo.drain(..).rev() {
                self.bindings[variable] = binding;
            }
        }
        fit
    }

    pub fn fits(&mut self, given: &Type, wanted: &Type) -> bool {
        self.all_fit(std::slice::from_ref(given), std::slice::from_ref(wanted))
    }

    /// The type with its bound variables filled in.
    pub fn resolve(&self, of: &Type) -> Type {
        match of {
            Type::Variable(index) => self.bindings[*index].as_ref().map_or(of.clone(), |bound| self.resolve(bound)),
            Type::List(element) => Type::list(self.resolve(element)),
            Type::Map(key, value) => Type::map(self.resolve(key), self.resolve(value)),
            Type::Optional(inner) => Type::optional(self.resolve(inner)),
            _ => of.clone(),
        }
    }

    fn unify(&mut self, given: &Type, wanted: &Type) -> bool {
        if let Type::Variable(variable) = *wanted {
            if self.bind(variable, given) {
                return true;
            }
            if self.bindings[variable].is_some() {
                return false;
            }
        }
        match (given, wanted) {
            (Type::Variable(variable), _) => self.bind(*variable, wanted),
            (Type::Dyn, _) | (_, Type::Dyn) => true,
            (Type::Null, other) | (other, Type::Null) => other.is_nullable(),
            _ => {
                given.has_shape_of(wanted) && given.parameters().zip(wanted.parameters()).all(|(a, b)| self.unify(a, b))
            }
        }
    }

    /// A variable that is already bound widens to the more general of the two types.
    fn bind(&mut self, variable: usize, to: &Type) -> bool {
        if *to == Type::Variable(variable) {
            return true;
        }
        let previous = self.bindings[variable].clone();
        let binding = match &previous {
            Some(bound) if bound == to => return true,
            Some(bound) if self.unify(to, bound) => to.clone().most_general(bound.clone()),
            Some(_) => return false,
            None => to.clone(),
        };
        if self.occurs(variable, &binding) {
            return previous.is_some();
        }
        self.undo.push((variable, self.bindings[variable].replace(binding)));
        true
    }

    fn occurs(&self, variable: usize, within: &Type) -> bool {
        match within {
            Type::Variable(other) => {
                *other == variable || self.bindings[*other].as_ref().is_some_and(|bound| self.occurs(variable, bound))
            }
            _ => within.parameters().any(|parameter| self.occurs(variable, parameter)),
        }
    }
}

fn read_type(words: &mut dyn Iterator<Item = &'static str>, variables: &[Type; 2], each: &'static str) -> Option<Type> {
    let word = words.next()?;
    let mut parameter = || read_type(words, variables, each);
    Some(match word {
        "dyn" => Type::Dyn,
        "list" => Type::list(parameter()?),
        "map" => Type::map(parameter()?, parameter()?),
        "optional" => Type::optional(parameter()?),
        "A" => variables[0].clone(),
        "B" => variables[1].clone(),
        "T" => Type::Simple(each),
        name => Type::Simple(name),
    })
}
