//! CSV exports of tickets, known by their header row.

use csv_core::{ReadRecordResult, ReaderBuilder};
use deja_model::limits::INPUT_BYTES;
use deja_model::{DateOrder, Input, Severity, Timestamp, decode_text};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines may stand above the header: a title, a date, `sep=;`.
pub(in crate::format) const PREAMBLE_LINES: usize = 6;
const MAX_COLUMNS: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Id,
    Title,
    Text,
    Time,
    Subject,
    Severity,
    State,
}

/// The usual names of each column without their spaces, the most telling first.
const NAMES: [(Role, &[&str]); 7] = [
    (Role::Id, &["issuekey", "key", "number", "ticketid", "bugid", "id", "issueid"]),
    (Role::Title, &["summary", "title", "shortdescription", "subject"]),
    (Role::Text, &["description", "body", "details", "text", "message"]),
    (
        Role::Time,
        &[
            "created",
            "createdat",
            "createddate",
            "createdon",
            "opened",
            "openedat",
            "time",
            "timestamp",
            "date",
        ],
    ),
    (Role::Subject, &["component", "components", "service", "product", "project", "projectname"]),
    (Role::Severity, &["severity", "priority", "level"]),
    (Role::State, &["status", "state"]),
];

struct Column {
    name: String,
    role: Option<Role>,
}

/// The rows below a header.
pub(in crate::format) struct Table {
    columns: Vec<Column>,
    rows: Rows,
    /// The line on which the header ends. Nothing up to there is a ticket.
    header_line: u64,
    date_order: DateOrder,
}

impl Table {
    /// The table that a stream is, if one of its first lines is a header. A file that is called CSV
    /// needs only a title or a text; any other stream needs two columns with usual names.
    pub(in crate::format) fn sniff(
        start: &str,
        is_called_csv: bool,
        date_order: DateOrder,
    ) -> Option<Self> {
        let lines = start.lines().flat_map(|line| line.split('\r')).take(PREAMBLE_LINES + 1);
        // Every message is sniffed, and making a CSV reader costs more than deciding on a line.
        let mut likely = (1..).zip(lines).filter(|(_, line)| names_words(line));
        let found = likely.find_map(|(number, line)| {
            let headers =
                DELIMITERS.into_iter().map(|delimiter| (delimiter, columns_of(line, delimiter)));
            let known =
                |columns: &[Column]| columns.iter().filter(|column| column.role.is_some()).count();
            let (delimiter, columns) = headers.rev().max_by_key(|(_, columns)| known(columns))?;
            let has_words =
                columns.iter().any(|column| matches!(column.role, Some(Role::Title | Role::Text)));
            (has_words && (is_called_csv || known(&columns) >= 2))
                .then_some((number, delimiter, columns))
        });
        found.map(|(header_line, delimiter, columns)| Self {
            columns,
            rows: Rows::new(delimiter),
            header_line,
            date_order,
        })
    }

    /// Hands each complete row to `emit` with its line and a hash. No bytes end the stream.
    pub(in crate::format) fn feed(
        &mut self,
        bytes: &[u8],
        mut emit: impl FnMut(u64, u64, Result<Input, String>),
    ) {
        let order = self.date_order;
        self.feed_rows(bytes, |line, columns, cells| {
            let hash = cells
                .as_ref()
                .map_or(0, |cells| deja_model::stable_hash(cells.iter().map(String::as_str)));
            emit(line, hash, cells.and_then(|cells| read_row(columns, cells, order)));
        });
    }

    /// The same, with each row as the name and the text of its cells.
    pub(super) fn feed_cells(
        &mut self,
        bytes: &[u8],
        mut emit: impl FnMut(u64, Result<Vec<(&str, String)>, String>),
    ) {
        self.feed_rows(bytes, |line, columns, cells| {
            let names = columns.iter().map(|column| &*column.name);
            let cells = cells.and_then(|cells| check_width(columns, &cells).map(|()| cells));
            emit(line, cells.map(|cells| names.zip(cells).collect()));
        });
    }

    fn feed_rows(
        &mut self,
        bytes: &[u8],
        mut emit: impl FnMut(u64, &[Column], Result<Vec<String>, String>),
    ) {
        self.rows.feed(bytes, |line, cells| {
            let Some(cells) = cells else {
                return emit(line, &self.columns, Err(format!("the row is past the limit of {INPUT_BYTES} bytes or {MAX_COLUMNS} columns; is a quote left open?")));
            };
            let is_header = cells.iter().zip(&self.columns).all(|(cell, column)| *cell == column.name);
            let is_fence = matches!(&cells[..], [only] if only == "```");
            if line > self.header_line && !is_header && !is_fence && cells.iter().any(|cell| !cell.is_empty()) {
                emit(line, &self.columns, Ok(cells));
            }
        });
    }
}

pub(super) fn plain(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// Whether a line has the name of a title or a text anywhere in it.
fn names_words(line: &str) -> bool {
    let (line, wordy) =
        (plain(line), NAMES.iter().filter(|(role, _)| matches!(role, Role::Title | Role::Text)));
    wordy.flat_map(|(_, names)| *names).any(|name| line.contains(name))
}

fn columns_of(line: &str, delimiter: u8) -> Vec<Column> {
    let mut columns = Vec::new();
    Rows::new(delimiter).feed(format!("{line}\n").as_bytes(), |_, cells| {
        columns.extend(cells.into_iter().flatten().map(|name| Column { name, role: None }));
    });
    let plain: Vec<String> = columns.iter().map(|column| plain(&column.name)).collect();
    for (role, names) in NAMES {
        if let Some(index) =
            names.iter().find_map(|name| plain.iter().position(|plain| plain == name))
        {
            columns[index].role = Some(role);
        }
    }
    columns
}

fn check_width(columns: &[Column], cells: &[String]) -> Result<(), String> {
    if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        return Err(format!(
            "the row has {} cells and the header {}; a cell that holds the delimiter needs quotes",
            cells.len(),
            columns.len()
        ));
    }
    Ok(())
}

fn read_row(columns: &[Column], cells: Vec<String>, order: DateOrder) -> Result<Input, String> {
    check_width(columns, &cells)?;
    let mut ticket = Input::default();
    for (Column { name, role }, cell) in
        columns.iter().zip(cells).filter(|(_, cell)| !cell.is_empty())
    {
        match role {
            // Spreadsheets write the id 7 as 7.0.
            Some(Role::Id) => {
                ticket.id = Some(
                    cell.strip_suffix(".0")
                        .filter(|whole| whole.parse::<u64>().is_ok())
                        .unwrap_or(&cell)
                        .into(),
                )
            }
            Some(Role::Title) => ticket.title = cell,
            Some(Role::Text) => ticket.text = cell,
            Some(Role::Time) => {
                ticket.time = Some(
                    Timestamp::read(&cell, order).map_err(|error| format!("{name:?}: {error}"))?,
                )
            }
            Some(Role::Subject) => ticket.subject = cell.into(),
            Some(Role::Severity) => match Severity::from_word(&cell) {
                Some(severity) => ticket.attrs.set("severity", severity.as_str()),
                None => ticket.attrs.set(name, cell),
            },
            // Under `status`, a ticket that has moved on would be another event.
            Some(Role::State) => ticket.attrs.set("state", cell),
            None if name.is_empty() => {}
            None => _ = ticket.attrs.0.entry(name).or_insert(cell.into()),
        }
    }
    Ok(ticket)
}

/// Splits bytes into rows, holding one at most.
struct Rows {
    reader: csv_core::Reader,
    cells: Vec<u8>,
    ends: Vec<usize>,
    filled: (usize, usize),
    is_too_large: bool,
    /// The line that the next byte is on, and the one that the row began on.
    line: u64,
    first_line: Option<u64>,
    after_return: bool,
}

impl Rows {
    fn new(delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            reader,
            cells: vec![0; 1024],
            ends: vec![0; 32],
            filled: (0, 0),
            is_too_large: false,
            line: 1,
            first_line: None,
            after_return: false,
        }
    }

    /// `emit` gets no cells for a row that is past the limits.
    fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(u64, Option<Vec<String>>)) {
        let is_end = bytes.is_empty();
        while is_end || !bytes.is_empty() {
            let (result, read, written, ended) = self.reader.read_record(
                bytes,
                &mut self.cells[self.filled.0..],
                &mut self.ends[self.filled.1..],
            );
            self.count_lines(&bytes[..read]);
            (bytes, self.filled) =
                (&bytes[read..], (self.filled.0 + written, self.filled.1 + ended));
            match result {
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return,
                ReadRecordResult::OutputFull if self.cells.len() < INPUT_BYTES => {
                    self.cells.resize(2 * self.cells.len(), 0)
                }
                ReadRecordResult::OutputEndsFull if self.ends.len() < MAX_COLUMNS => {
                    self.ends.resize(2 * self.ends.len(), 0)
                }
                ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => {
                    (self.filled, self.is_too_large) = ((0, 0), true)
                }
                ReadRecordResult::Record => {
                    let cells = (!std::mem::take(&mut self.is_too_large)).then(|| self.row());
                    emit(self.first_line.take().unwrap_or(self.line), cells);
                    self.filled = (0, 0);
                }
            }
        }
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if !matches!(byte, b'\r' | b'\n') {
                self.first_line.get_or_insert(self.line);
            }
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
    }

    fn row(&self) -> Vec<String> {
        let ends = &self.ends[..self.filled.1];
        let spans = std::iter::once(&0).chain(ends).zip(ends);
        let cell = |(&start, &end)| {
            decode_text(&self.cells[start..end])
                .trim_matches(|c: char| {
                    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}' | '\0')
                })
                .replace("\r\n", "\n")
        };
        spans.map(cell).collect()
    }
}
