//! Finds the line that a value came from, after the fact, by reading its table again.

use std::sync::Mutex;

use mapjoin_plan::{Expr, Input, Part, Pipeline};
use mapjoin_values::{Error, Result};

use crate::batch::Batch;
use crate::keys::KeyShape;
use crate::pass::Purpose;
use crate::prepare::{Prepared, feed};
use crate::run::Run;
use crate::sink::{Sink, SinkWorker};

struct Search<'a> {
    run: &'a Run<'a>,
    shape: KeyShape<'a>,
    key: &'a [u8],
    most: usize,
    found: Mutex<Vec<(u64, String)>>,
}

/// The first places where the pipelines' key is `key`. None, if their input cannot be read again.
pub(crate) fn places(pipelines: &[Prepared], shape: KeyShape, key: &[u8], most: usize) -> Vec<String> {
    let search = Search { run: pipelines[0].run, shape, key, most, found: Mutex::default() };
    let _ = feed(pipelines, Purpose::Rehearsal, &search);
    let mut found = search.found.into_inner().unwrap();
    found.sort_by_key(|(chunk, _)| *chunk);
    found.into_iter().take(most).map(|(_, place)| place).collect()
}

pub(crate) fn place_culprit<'r>(run: &'r Run<'r>, mut error: Error) -> Error {
    let Some(culprit) = error.take_culprit() else { return error };
    let pipeline = Pipeline {
        keys: vec![Expr::Column(Part::Stream, culprit.column)],
        ..Pipeline::new(Input::Table(culprit.table))
    };
    let shape = KeyShape { parts: 1, null_safe: &[] };
    let place =
        Prepared::new(run, &pipeline).ok().and_then(|prepared| places(&[prepared], shape, &culprit.value, 1).pop());
    let table = &run.plan.tables[culprit.table];
    error.at(format!("{}, column {}", place.as_ref().unwrap_or(&table.name), table.columns[culprit.column].name))
}

impl Sink for Search<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(self)
    }
}

impl SinkWorker for &Search<'_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let keys = self.shape.encode(&batch.all_cells(&batch.scope.program.keys)?, batch.len(), batch.scratch);
        for (row, _) in
            keys.iter().enumerate().filter(|(_, key)| !key.is_null() && key.bytes() == self.key).take(self.most)
        {
            let mut found = self.found.lock().unwrap();
            found.extend(batch.place(row).map(|place| (chunk, place)));
            if found.iter().filter(|(earlier, _)| *earlier <= chunk).count() >= self.most {
                self.run.stop.after(chunk, None);
            }
        }
        Ok(())
    }
}
