//! Values as text for standard output.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde_json::Value;

/// A value as one YAML document, laid out as kubectl does.
pub fn yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: true, folded_wrap_chars: usize::MAX, min_fold_chars: usize::MAX };
    // JSON is YAML too.
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{value}\n"))
}

/// One line that is safe to show: characters that would steer a terminal or reorder text are spelled out.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

/// Prints a result. Colours are dropped unless a terminal wants them, and a reader that leaves early is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::offline::input;

    #[test]
    fn any_text_survives_being_printed_as_yaml_and_read_again() {
        let pieces = [
            " ", "\n", "\r", "\t", "#", ": ", "- ", "---", "...", "'", "\"", "\\", "|", "&", "*", "<<", "~", "on", "y",
            "null", "0", "7", "_", "e3", ".", "0x", "word ", "é", "\u{1b}", "\u{7f}", "\u{85}", "\u{a0}", "\u{feff}",
            "\u{2028}", "{",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let value = json!({"list": [text, {"in": text}], "map": {&text: text}});
            let printed = yaml(&value);
            let read = input::parse(printed.as_bytes()).unwrap_or_else(|error| panic!("{error}: {text:?}\n{printed}"));
            assert_eq!(read[0].value, value, "{printed}");
        }
    }
}
