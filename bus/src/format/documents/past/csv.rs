//! The rows of a CSV export.

use deja_model::DateOrder;

use super::NotPast;
use super::ticket::{Fields, Records};
use crate::format::documents::tickets::Table;

pub(super) fn records(text: &str, is_called_csv: bool) -> Result<Records, NotPast> {
    let mut table = Table::sniff(text, is_called_csv, DateOrder::Unknown)
        .ok_or(NotPast::Other("it has no column called summary, title or description"))?;
    let mut records = Records::new();
    for bytes in [text.as_bytes(), &[]] {
        table.feed_cells(bytes, |line, cells| records.push((line, cells.map(Fields::from_iter))));
    }
    Ok(records)
}
