//! Text in columns, each as wide as its widest cell.

use std::fmt;

const INDENT: &str = "  ";
const GAP: &str = "  ";

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// Rows of cells. It prints as indented lines, each with its newline.
pub struct Table {
    columns: Vec<Align>,
    rows: Vec<Vec<String>>,
    depth: usize,
}

impl Table {
    /// A table without headings.
    pub fn new(columns: impl IntoIterator<Item = Align>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new(), depth: 1 }
    }

    /// A table whose first row is these headings.
    pub fn with_headings<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (headings, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let mut table = Self::new(columns);
        table.push(headings.into_iter().map(String::from));
        table
    }

    /// The same one step further in, to stand under a row of another table.
    pub fn nested(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    /// Adds a row, which has a cell for each column.
    pub fn push(&mut self, cells: impl IntoIterator<Item = String>) {
        let row: Vec<_> = cells.into_iter().collect();
        assert_eq!(row.len(), self.columns.len(), "a row has a cell for each column");
        self.rows.push(row);
    }

    /// Every row, the headings included.
    pub fn rows(&self) -> &[Vec<String>] {
        &self.rows
    }

    fn width(&self, column: usize) -> usize {
        self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: Vec<_> = (0..self.columns.len()).map(|column| self.width(column)).collect();
        for row in &self.rows {
            let mut line = INDENT.repeat(self.depth);
            for (column, cell) in row.iter().enumerate() {
                let padding = " ".repeat(widths[column] - cell.chars().count());
                line += &match self.columns[column] {
                    Align::Left => format!("{cell}{padding}{GAP}"),
                    Align::Right => format!("{padding}{cell}{GAP}"),
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_as_wide_as_its_widest_cell_and_lines_end_without_spaces() {
        let mut table = Table::with_headings([("routine", Align::Left), ("n", Align::Right), ("note", Align::Left)]);
        table.push(["dgemm", "2048", ""].map(String::from));
        table.push(["zher2k", "8", "a long one"].map(String::from));
        assert_eq!(table.to_string(), "  routine     n  note\n  dgemm    2048\n  zher2k      8  a long one\n");
    }

    #[test]
    fn widths_count_characters_and_not_bytes() {
        let mut table = Table::new([Align::Right]).nested();
        table.push(["≤ 8".into()]);
        table.push(["1024".into()]);
        assert_eq!(table.to_string(), "     ≤ 8\n    1024\n");
    }

    #[test]
    #[should_panic(expected = "a cell for each column")]
    fn a_short_row_is_refused() {
        Table::new([Align::Left; 2]).push(["one".into()]);
    }
}
