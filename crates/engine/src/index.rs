//! Builds an index file of any size: records go straight to the file, and keys wait in partitions of the hashes.

use std::io::BufWriter;
use std::sync::Mutex;

use mapjoin_formats::storage::{Destination, Location, Spool};
use mapjoin_formats::{IndexDescription, Turns};
use mapjoin_scan::{Buffer, Cell, Fields};
use mapjoin_table::{Entry, IndexWriter, KeySet, Member, spread};
use mapjoin_values::Result;

use crate::batch::Batch;
use crate::keys::KeyShape;
use crate::pass::Purpose;
use crate::prepare::{Prepared, feed};
use crate::report::JoinReport;
use crate::run::Run;
use crate::sink::{Sink, SinkWorker};
use crate::store::{Partitions, Scatter, Store};

type Writer<'r> = IndexWriter<BufWriter<&'r Destination>>;

struct Builder<'r> {
    run: &'r Run<'r>,
    shape: KeyShape<'r>,
    writer: Turns<(Writer<'r>, u64)>,
    /// Each key, and its entry.
    keys: Partitions<'r>,
}

struct Worker<'b, 'r> {
    builder: &'b Builder<'r>,
    bytes: Buffer,
    /// Where each record in `bytes` ends.
    ends: Vec<usize>,
    scatter: Scatter,
}

/// Returns the number of rows.
pub(crate) fn write<'r>(
    run: &'r Run<'r>,
    location: &Location,
    description: &IndexDescription,
    pipelines: &[Prepared],
) -> Result<u64> {
    // Linux caches whole, aligned writes of this size as huge pages, which are far cheaper to map.
    let out = BufWriter::with_capacity(2 << 20, run.destination(location).expect("every output is opened first"));
    let weight = match pipelines[0].pipeline.input {
        mapjoin_plan::Input::Table(table) => run.plan.tables[table].weight(),
        _ => u64::MAX,
    };
    let shares = (weight / run.budget.work.clamp(1, 4 << 20) as u64)
        .saturating_mul(4)
        .clamp(1, if weight == u64::MAX { 256 } else { 1024 }) as usize;
    let writer = Turns::new((IndexWriter::new(out, 1 + description.columns.len(), run.hasher)?, 0));
    let shape = KeyShape { parts: pipelines[0].program.keys.len(), null_safe: &[] };
    let builder = Builder { run, shape, writer, keys: Partitions::new(Store::new(run), shares) };
    feed(pipelines, Purpose::Stream, &builder)?;

    let (mut writer, rows) = builder.writer.into_inner();
    writer.end_records(shares)?;
    let groups = Spool::new(&run.settings.temp_dir)?;
    let (writer, group_bytes) = (Turns::new(writer), Mutex::new(BufWriter::new(&groups)));
    run.each(
        shares,
        || (Buffer::default(), KeySet::new(run.hasher, &[])),
        |(bytes, keys), share| {
            keys.clear();
            let mut rows: Vec<(u32, Entry)> = Vec::new();
            for piece in builder.keys.pieces(share) {
                bytes.clear();
                builder.keys.store.read(piece.stored, bytes)?;
                let mut reader = Fields::new(bytes.cell(), 0);
                let (cells, entries): (Vec<Cell>, Vec<Entry>) =
                    (0..piece.records).map(|_| (reader.field(), reader.field().head() as Entry)).unzip();
                let mut members = vec![Member::default(); cells.len()];
                keys.intern(&cells, &mut members);
                rows.extend(members.iter().map(|member| member.number).zip(entries));
            }
            rows.sort_unstable();
            let entries: Vec<Entry> = rows.iter().map(|&(_, entry)| entry).collect();
            let (mut writer, mut rest) = (writer.take(share as u64, &run.stop)?, &entries[..]);
            let mut group_bytes = group_bytes.lock().unwrap();
            for group in rows.chunk_by(|left, right| left.0 == right.0) {
                let hash = run.hasher.hash(keys.key(keys.member(group[0].0 as usize)));
                writer.push_key(hash, rest.split_off(..group.len()).unwrap_or_default(), &mut *group_bytes)?;
            }
            writer.end_share()?;
            writer.pass();
            Ok(())
        },
    )?;
    group_bytes.into_inner().unwrap().into_inner().map_err(|error| error.into_error())?;
    let (keys, repeats) =
        writer.into_inner().finish(std::io::BufReader::new(groups.object()), &description.to_bytes()?)?;
    let (name, null_keys) = (location.to_string(), rows - keys - repeats);
    let figures =
        JoinReport { name, kind: "index".into(), rows, duplicate_keys: repeats, null_keys, ..JoinReport::default() };
    run.report.lock().unwrap().lookups.push(figures);
    Ok(rows)
}

impl Sink for Builder<'_> {
    fn worker(&self) -> Box<dyn SinkWorker + '_> {
        Box::new(Worker { builder: self, bytes: Buffer::default(), ends: Vec::new(), scatter: self.keys.scatter() })
    }
}

impl Worker<'_, '_> {
    fn hand_over(&mut self, chunk: u64, is_end: bool) -> Result<()> {
        let run = self.builder.run;
        let mut turn = self.builder.writer.take(chunk, &run.stop)?;
        turn.1 += self.ends.len() as u64;
        let first = if self.ends.is_empty() { 0 } else { turn.0.push_records(&self.bytes, self.ends.len())? };
        turn.pass_if(is_end);
        let mut start = 0;
        for end in self.ends.drain(..) {
            let key = Fields::new(self.bytes.cell(), start).field();
            if !key.is_null() {
                let out = self.scatter.record(spread(run.hasher.hash(key), self.scatter.count()));
                out.push_field(key);
                out.push_bytes_field(&(first + start as Entry).to_le_bytes());
            }
            start = end;
        }
        self.bytes.clear();
        if self.scatter.bytes() < (run.budget.work / 6).min(4 << 20) { Ok(()) } else { self.finish() }
    }
}

impl SinkWorker for Worker<'_, '_> {
    fn push(&mut self, chunk: u64, batch: &Batch) -> Result<()> {
        let program = batch.scope.program;
        let mut columns = vec![self.builder.shape.encode(&batch.all_cells(&program.keys)?, batch.len(), batch.scratch)];
        columns.extend(batch.all_cells(&program.outputs)?);
        let before = self.ends.len();
        self.ends.resize(before + batch.len(), 0);
        self.bytes.push_records(&columns, &mut self.ends[before..]);
        if self.bytes.len() < 1 << 20 { Ok(()) } else { self.hand_over(chunk, false) }
    }

    fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.hand_over(chunk, true)
    }

    fn finish(&mut self) -> Result<()> {
        self.builder.keys.take(0, &mut self.scatter)
    }
}
