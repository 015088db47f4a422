//! Text from guests and servers, made fit for a log line, an Event or a status.

/// Control characters become spaces, so that it cannot forge a line or steer a terminal.
pub fn one_line(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, " ")
}

/// At most its first `bytes`, in whole characters.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
