//! cel-go checks a constant template of `format` against a literal list of arguments before it runs anything.

use super::types::Type;

pub fn check_template(mut template: &str, arguments: &[Type]) -> Result<(), String> {
    let mut remaining = arguments.iter();
    while let Some((_, clause)) = template.split_once('%') {
        let without_precision = |digits: &'_ str| digits.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let mut rest =
            clause[clause.len() - clause.strip_prefix('.').map_or(clause.len(), without_precision)..].chars();
        let verb = rest.next().unwrap_or_default();
        template = rest.as_str();
        let accepted = match verb {
            '%' => continue,
            'd' | 'f' | 'e' => "int uint double",
            'b' => "int uint bool",
            'x' | 'X' => "int uint string bytes",
            'o' => "int uint",
            's' => "int uint double bool string bytes timestamp duration type",
            _ => return Err("format has an unknown clause".into()),
        };
        let given = remaining.next().ok_or("format has too few arguments")?;
        let fits = match given {
            Type::Dyn | Type::Variable(_) => true,
            Type::Simple(name) => accepted.split(' ').any(|each| each == *name),
            Type::Null | Type::List(_) | Type::Map(..) => verb == 's',
            Type::Optional(_) => false,
        };
        if !fits {
            return Err(format!("%{verb} cannot format type '{given}'"));
        }
    }
    remaining.next().map_or(Ok(()), |_| Err("format has too many arguments".into()))
}
