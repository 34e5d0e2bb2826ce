//! A form dialog generated from the JSON Schema of a flat object, as in MCP elicitation requests.

use serde_json::{Map, Value};
use tenon_protocol::{Question, QuestionAnswer, QuestionId};

use super::{BACK_INPUTS, Dialog, DialogOutcome, SEND_INPUT, question::send_answer, selection_marker};
use crate::{
    editor::TextField,
    input::{Action, MappedInput},
    text::{Block, Line, Style, indent_lines, wrap_text},
};

pub struct FormDialog {
    id: QuestionId,
    question: Question,
    entries: Vec<FormEntry>,
    focused_index: usize,
    /// The validation error of the focused entry.
    validation_error: Option<ValidationError>,
}

#[derive(Debug, thiserror::Error)]
enum ValidationError {
    #[error("This needs an answer.")]
    Missing,
    #[error("This needs an integer.")]
    NotInteger,
    #[error("This needs a number.")]
    NotNumber,
    #[error("This needs at least {min}{unit}.")]
    BelowMinimum { min: f64, unit: &'static str },
    #[error("This needs at most {max}{unit}.")]
    AboveMaximum { max: f64, unit: &'static str },
}

struct FormEntry {
    name: String,
    schema: Value,
    required: bool,
    control: Control,
}

enum Control {
    Text(TextField),
    Options { options: Vec<FormOption>, index: usize, is_multi_select: bool },
}

struct FormOption {
    label: String,
    value: Value,
    selected: bool,
}

fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Returns the values that `schema` allows, each with its label. Empty if any value is allowed.
fn list_options(schema: &Value) -> Vec<(String, Value)> {
    let array_at = |key: &str| schema[key].as_array().into_iter().flatten();
    let labeled = |title: &Value, value: &Value| {
        (format_value(if title.is_string() { title } else { value }), value.clone())
    };
    let titled_options = array_at("oneOf")
        .chain(array_at("anyOf"))
        .filter_map(|option| Some(labeled(&option["title"], option.get("const")?)));
    match schema["type"].as_str() {
        Some("boolean") => vec![("Yes".into(), true.into()), ("No".into(), false.into())],
        Some("array") => list_options(&schema["items"]),
        _ => array_at("enum")
            .enumerate()
            .map(|(index, value)| labeled(&schema["enumNames"][index], value))
            .chain(titled_options)
            .collect(),
    }
}

impl FormEntry {
    fn new(name: &str, schema: &Value, required: bool) -> Self {
        let default = &schema["default"];
        let is_default = |value: &Value| {
            default == value || default.as_array().is_some_and(|values| values.contains(value))
        };
        let to_option = |(label, value)| FormOption { selected: is_default(&value), label, value };
        let options = Vec::from_iter(list_options(schema).into_iter().map(to_option));
        let index = options.iter().position(|option| option.selected).unwrap_or(0);
        let control = match (options.is_empty(), default) {
            (true, Value::Null) => Control::Text(TextField::default()),
            (true, _) => Control::Text(TextField::new(&format_value(default))),
            (false, _) => Control::Options { options, index, is_multi_select: schema["type"] == "array" },
        };
        Self { name: name.into(), schema: schema.clone(), required, control }
    }

    /// Returns the validated value, or `None` if an optional entry is empty.
    fn validate(&self) -> Result<Option<Value>, ValidationError> {
        let value = match &self.control {
            Control::Text(field) => match (field.text().trim(), self.schema["type"].as_str()) {
                ("", _) => None,
                (text, Some("integer")) => {
                    Some(text.parse::<i64>().map_err(|_| ValidationError::NotInteger)?.into())
                }
                (text, Some("number")) => {
                    Some(Value::Number(text.parse().map_err(|_| ValidationError::NotNumber)?))
                }
                (text, _) => Some(text.into()),
            },
            Control::Options { options, is_multi_select, .. } => {
                let mut selected = options
                    .iter()
                    .filter(|option| option.selected)
                    .map(|option| option.value.clone())
                    .peekable();
                if *is_multi_select && (self.required || selected.peek().is_some()) {
                    Some(selected.collect())
                } else {
                    selected.next()
                }
            }
        };
        let (size, [min, max], unit) = match &value {
            None if self.required => return Err(ValidationError::Missing),
            Some(Value::String(text)) => {
                (text.chars().count() as f64, ["minLength", "maxLength"], " characters")
            }
            Some(Value::Array(items)) => (items.len() as f64, ["minItems", "maxItems"], " selected"),
            Some(Value::Number(number)) => (number.as_f64().unwrap_or_default(), ["minimum", "maximum"], ""),
            _ => return Ok(value),
        };
        match (self.schema[min].as_f64(), self.schema[max].as_f64()) {
            (Some(min), _) if size < min => Err(ValidationError::BelowMinimum { min, unit }),
            (_, Some(max)) if size > max => Err(ValidationError::AboveMaximum { max, unit }),
            _ => Ok(value),
        }
    }

    fn handle_input(&mut self, input: MappedInput) {
        match &mut self.control {
            Control::Text(field) => field.handle_input(input),
            Control::Options { options, index, is_multi_select } => {
                match input {
                    MappedInput::Action(Action::Left) => {
                        *index = (*index + options.len() - 1) % options.len()
                    }
                    MappedInput::Action(Action::Right) => *index = (*index + 1) % options.len(),
                    MappedInput::Char(' ') => options[*index].selected ^= true,
                    _ => return,
                }
                if !*is_multi_select {
                    let selected = options[*index].selected || input != MappedInput::Char(' ');
                    options
                        .iter_mut()
                        .enumerate()
                        .for_each(|(position, option)| option.selected = selected && position == *index);
                }
            }
        }
    }

    fn render(&mut self, focused: bool, width: usize) -> Block {
        let inner_width = width.saturating_sub(2);
        let title = self.schema["title"].as_str().unwrap_or(&self.name);
        let label = Line::new(title, Style::BOLD)
            .with_text(if self.required { "  " } else { " (optional)  " }, Style::MUTED);
        let label = label.with_text(self.schema["description"].as_str().unwrap_or_default(), Style::MUTED);
        let mut control = match &mut self.control {
            Control::Text(field) => field.render(inner_width, 3),
            Control::Options { options, index, is_multi_select } => {
                let markers = if *is_multi_select { ["□ ", "■ "] } else { ["○ ", "● "] };
                let line = options.iter().enumerate().fold(Line::default(), |line, (position, option)| {
                    let style =
                        if focused && position == *index { Style::ACCENT.bold() } else { Style::PLAIN };
                    line.with_text(markers[usize::from(option.selected)], style)
                        .with_text(&option.label, style)
                        .with_text("  ", Style::PLAIN)
                });
                line.wrap_words(inner_width).into()
            }
        };
        control.cursor = control.cursor.filter(|_| focused);
        let mut block = Block::from(indent_lines(2, label.wrap_words(inner_width)));
        block.append(control.with_hanging_indent(&if focused {
            selection_marker()
        } else {
            Line::from_spaces(2)
        }));
        block
    }
}

impl FormDialog {
    pub fn new(id: QuestionId, question: Question, schema: &Value) -> Self {
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|values| values.contains(&name.into()));
        let properties = schema["properties"].as_object().into_iter().flatten();
        let entries =
            properties.map(|(name, schema)| FormEntry::new(name, schema, is_required(name))).collect();
        Self { id, question, entries, focused_index: 0, validation_error: None }
    }

    fn is_at_end(&self) -> bool {
        self.focused_index + 1 >= self.entries.len()
    }

    /// Validates the entries up to the focused one, then focuses the next entry or submits the form.
    fn submit_entry(&mut self) -> DialogOutcome {
        let mut values = Map::new();
        for (position, entry) in self.entries.iter().enumerate().take(self.focused_index + 1) {
            match entry.validate() {
                Ok(value) => values.extend(value.map(|value| (entry.name.clone(), value))),
                Err(error) => {
                    (self.focused_index, self.validation_error) = (position, Some(error));
                    return DialogOutcome::StayOpen;
                }
            }
        }
        if self.is_at_end() {
            return send_answer(self.id, QuestionAnswer::Form { values: values.into() });
        }
        self.focused_index += 1;
        DialogOutcome::StayOpen
    }
}

impl Dialog for FormDialog {
    fn title(&self) -> String {
        self.question.title.clone()
    }

    fn render_body(&self, width: usize) -> Vec<Line> {
        wrap_text(&self.question.body, Style::PLAIN, width)
    }

    fn render_controls(&mut self, width: usize, height: usize) -> Block {
        let (mut block, mut focused_row) = (Block::default(), 0);
        for (position, entry) in self.entries.iter_mut().enumerate() {
            block.append(entry.render(position == self.focused_index, width));
            if position == self.focused_index {
                focused_row = block.lines.len() - 1;
                block.append(indent_lines(
                    2,
                    self.validation_error.iter().map(|error| Line::new(&error.to_string(), Style::ERROR)),
                ));
            }
        }
        block.crop_around(focused_row, height)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let mut hints = vec![
            (Action::Send, if self.is_at_end() { "send" } else { "next" }),
            (Action::Interrupt, "cancel"),
        ];
        if let Some(FormEntry { control: Control::Options { is_multi_select, .. }, .. }) =
            self.entries.get(self.focused_index)
        {
            hints.insert(
                0,
                (Action::Right, if *is_multi_select { "moves, space toggles" } else { "or space selects" }),
            );
        }
        hints
    }

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        self.validation_error = None;
        match input {
            _ if BACK_INPUTS.contains(&input) => {
                return send_answer(self.id, QuestionAnswer::Dismissed);
            }
            SEND_INPUT => return self.submit_entry(),
            MappedInput::Action(Action::HistoryBack) => {
                self.focused_index = self.focused_index.saturating_sub(1)
            }
            MappedInput::Action(Action::HistoryForward | Action::Complete) => {
                self.focused_index += usize::from(!self.is_at_end())
            }
            _ => self
                .entries
                .get_mut(self.focused_index)
                .into_iter()
                .for_each(|entry| entry.handle_input(input)),
        }
        DialogOutcome::StayOpen
    }
}
