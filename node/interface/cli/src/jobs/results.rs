//! `results`: each task's values, state and metrics.

use std::cmp::Ordering;

use clap::Args;
use smartgrid_api::ResultView;
use smartgrid_api::table::{Column, Columns, MAX_COLUMNS, text};
use smartgrid_proto::JobId;

use super::show::name_in_flow;
use crate::client::TaskPages;
use crate::output::{JsonList, or_dash};
use crate::{Client, Failure, JobRef, Result, TextTable, warn};

/// The most files that are named as giving no metrics.
const MAX_NAMED: usize = 10;

// A doc comment would become the help of `results` and `fetch`.
#[derive(Debug, Default, Args)]
pub struct Order {
    /// Sort the table by this metric or value, or by wall_s or the like, the least first
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// The greatest first
    #[arg(long, requires = "sort")]
    reverse: bool,
}

pub(super) fn warn_of_columns() {
    warn(format!("a table has at most {MAX_COLUMNS} columns; `results --json` has any others"));
}

/// A job's results in the order asked for. Unless they are sorted, they come page by page.
pub(super) struct Rows<'a> {
    pages: TaskPages<'a>,
    order: &'a Order,
    problems: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn new(client: &'a Client, job: JobId, order: &'a Order) -> Self {
        Self { pages: client.task_pages(job, "/results?".into()), order, problems: 0 }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<ResultView>>> {
        match self.order.sort {
            Some(_) => Ok(Some(self.all().await?).filter(|rows| !rows.is_empty())),
            None => self.next_page().await,
        }
    }

    async fn all(&mut self) -> Result<Vec<ResultView>> {
        let mut rows = Vec::new();
        while let Some(page) = self.next_page().await? {
            rows.extend(page);
        }
        self.order.apply(rows)
    }

    async fn next_page(&mut self) -> Result<Option<Vec<ResultView>>> {
        let page = self.pages.next(|it: &ResultView| it.task.index).await?;
        for row in page.iter().flatten() {
            let Some(problem) = &row.metrics_problem else { continue };
            self.problems += 1;
            match self.problems.cmp(&(MAX_NAMED + 1)) {
                Ordering::Less => warn(format!("task {}: {problem}", row.task.index)),
                Ordering::Equal => warn("more tasks have no metrics; `results --json` says why"),
                Ordering::Greater => {}
            }
        }
        Ok(page)
    }
}

impl Order {
    /// Numbers come first, then texts, and last the tasks that have neither.
    fn apply(&self, rows: Vec<ResultView>) -> Result<Vec<ResultView>> {
        let Some(name) = &self.sort else { return Ok(rows) };
        let cells = Vec::from_iter(rows.iter().map(|row| cell_named(row, name)));
        if cells.iter().all(Option::is_none)
            && rows.iter().any(|row| !row.metrics.is_empty() || row.task.state.has_ended())
        {
            let mut columns = Columns::default();
            rows.iter().filter(|row| columns.add(row)).for_each(|_| warn_of_columns());
            let known = columns.0.keys().take(20).map(|it| columns.heading(it, &[]));
            let known = Vec::from_iter(known.chain(["state".into(), "wall_s".into()])).join(", ");
            return Err(Failure::bad_input(format!("no task has a {name} to sort by"))
                .hint(format!("the columns include {known}")));
        }
        let number =
            |cell: &Option<String>| cell.as_ref()?.parse::<f64>().ok().filter(|it| !it.is_nan());
        let mut keyed = Vec::from_iter(
            cells.into_iter().zip(rows).map(|(cell, row)| (number(&cell), cell, row)),
        );
        let direction = |order: Ordering| if self.reverse { order.reverse() } else { order };
        keyed.sort_by(|(a, a_text, _), (b, b_text, _)| match (a, b) {
            (Some(a), Some(b)) => direction(a.total_cmp(b)),
            _ => (a.is_none(), a_text.is_none())
                .cmp(&(b.is_none(), b_text.is_none()))
                .then(direction(a_text.cmp(b_text))),
        });
        Ok(keyed.into_iter().map(|(.., row)| row).collect())
    }
}

fn cell_named(row: &ResultView, name: &str) -> Option<String> {
    let [value, metric] =
        ["value.", "metric."].map(|kind| name.strip_prefix(kind).unwrap_or(name).to_owned());
    let own = || text(&serde_json::to_value(&row.task).ok()?[name]);
    Column::Value(value).cell(row).or_else(|| Column::Metric(metric).cell(row)).or_else(own)
}

pub(crate) async fn results(client: &Client, job: JobRef, order: Order, json: bool) -> Result<()> {
    let mut rows = Rows::new(client, client.status(job).await?.id, &order);
    if json {
        let mut list = JsonList::default();
        while let Some(page) = rows.next().await? {
            list.add(&page)?;
        }
        return list.finish();
    }
    let (rows, mut columns) = (rows.all().await?, Columns::default());
    rows.iter().filter(|row| columns.add(row)).for_each(|_| warn_of_columns());
    let table = TextTable::of(&rows)
        .column("TASK", |row| row.task.index)
        .column_if(rows.iter().any(|row| !row.task.path.is_empty()), "STEP", |row| {
            name_in_flow(&row.task)
        })
        .column("STATE", |row| row.task.state);
    crate::print(columns.0.keys().fold(table, |table, column| {
        table.column(&columns.heading(column, &[]), |row| or_dash(column.cell(row)))
    }))
}
