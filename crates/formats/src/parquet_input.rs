//! Reads Parquet: only the columns that are used, one row group a worker.

use std::io::BufReader;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mapjoin_values::{Error, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::block::{Block, Reader, Source};
use crate::columnar::{ArrowBlock, columns_of};
use crate::names::match_columns;
use crate::reading::Reading;
use crate::storage::{Object, StoredFile};
use crate::table::{Column, Table};

const BATCH_ROWS: usize = 8192;

#[derive(Clone)]
struct Pages(Object);

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.size
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Object>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut object = self.0.clone();
        object.position = start;
        Ok(BufReader::with_capacity(1024, object))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.0.size {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.0.fill(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

fn damaged(error: impl std::fmt::Display, file: &StoredFile) -> Error {
    Error::data(format!("it cannot be read as Parquet, and may be truncated or damaged ({error})")).at(&file.location)
}

fn open(file: &StoredFile, temp_dir: &Path) -> Result<(Pages, ArrowReaderMetadata)> {
    let pages = Pages(file.kept(temp_dir).map_err(|error| error.at(&file.location))?);
    let metadata = ArrowReaderMetadata::load(&pages, Default::default()).map_err(|error| damaged(error, file))?;
    Ok((pages, metadata))
}

pub(crate) fn columns(file: &StoredFile, temp_dir: &Path) -> Result<Vec<Column>> {
    Ok(columns_of(open(file, temp_dir)?.1.schema()))
}

pub(crate) struct ParquetSource<'a> {
    names: Vec<String>,
    used: &'a [usize],
    reading: Reading<'a>,
    feed: Mutex<Feed<'a>>,
}

struct Feed<'a> {
    files: std::vec::IntoIter<&'a StoredFile>,
    groups: std::vec::IntoIter<Result<RowGroup<'a>>>,
    chunk: u64,
}

struct OpenFile<'a> {
    stored: &'a StoredFile,
    pages: Pages,
    metadata: ArrowReaderMetadata,
    /// The position in the file and in the table of each column that is used, in the file's order.
    used: Vec<(usize, usize)>,
}

struct RowGroup<'a> {
    file: Arc<OpenFile<'a>>,
    index: usize,
    rows_before: u64,
}

impl<'a> ParquetSource<'a> {
    pub fn new(
        table: &Table,
        names: &[String],
        used: &'a [usize],
        files: Vec<&'a StoredFile>,
        reading: Reading<'a>,
    ) -> Self {
        let used = &used[..used.partition_point(|&column| column < table.own_columns().len())];
        let feed = Feed { files: files.into_iter(), groups: Vec::new().into_iter(), chunk: reading.first_chunk };
        Self { names: names.into(), used, reading, feed: feed.into() }
    }

    fn row_groups(&self, stored: &'a StoredFile) -> Result<Vec<Result<RowGroup<'a>>>> {
        let (pages, metadata) = open(stored, self.reading.temp_dir)?;
        let names: Vec<String> = metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
        let order = match_columns(&self.names, &names).map_err(|error| error.at(&stored.location))?;
        let mut used: Vec<(usize, usize)> = self.used.iter().map(|&column| (order[column], column)).collect();
        used.sort_unstable();
        let (file, mut rows) = (Arc::new(OpenFile { stored, pages, metadata, used }), 0u64);
        let groups = file.metadata.metadata().row_groups().iter().enumerate().map(|(index, group)| {
            let rows_before = rows;
            rows = rows.wrapping_add(group.num_rows() as u64);
            Ok(RowGroup { file: file.clone(), index, rows_before })
        });
        // A part has the groups that would start in it if all were of one size.
        let step = file.pages.len() / file.metadata.metadata().num_row_groups().max(1) as u64;
        let is_ours = |index: u64| stored.part.is_none_or(|part| (part.start..part.end).contains(&(index * step)));
        Ok(groups.zip(0..).filter(|(_, index)| is_ours(*index)).map(|(group, _)| group).collect())
    }
}

impl Source for ParquetSource<'_> {
    fn reader(&self) -> Box<dyn Reader + '_> {
        Box::new(ParquetReader { source: self, claimed: None, current: None, block: ArrowBlock::default() })
    }
}

struct ParquetReader<'s, 'a> {
    source: &'s ParquetSource<'a>,
    claimed: Option<Result<RowGroup<'a>>>,
    current: Option<(RowGroup<'a>, ParquetRecordBatchReader)>,
    block: ArrowBlock<'a>,
}

impl Reader for ParquetReader<'_, '_> {
    fn next_chunk(&mut self) -> Option<u64> {
        let feed = &mut *self.source.feed.lock().ok()?;
        while feed.groups.len() == 0 {
            let file = feed.files.find(|file| file.size != Some(0))?;
            feed.groups = self.source.row_groups(file).unwrap_or_else(|error| vec![Err(error)]).into_iter();
        }
        self.claimed = feed.groups.next();
        feed.chunk += 1;
        Some(feed.chunk - 1)
    }

    fn next_block(&mut self) -> Result<Option<&dyn Block>> {
        if let Some(group) = self.claimed.take().transpose()? {
            let file = &group.file;
            let share = file.pages.len() / file.metadata.metadata().num_row_groups() as u64;
            self.source.reading.progress.fetch_add(share, Ordering::Relaxed);
            let mask =
                ProjectionMask::roots(file.metadata.parquet_schema(), file.used.iter().map(|&(position, _)| position));
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.pages.clone(), file.metadata.clone());
            let batches =
                builder.with_row_groups(vec![group.index]).with_projection(mask).with_batch_size(BATCH_ROWS).build();
            let batches = batches.map_err(|error| damaged(error, file.stored))?;
            self.current = Some((group, batches));
        }
        let Some((group, batches)) = &mut self.current else { return Ok(None) };
        let Some(batch) = batches.next().transpose().map_err(|error| damaged(error, group.file.stored))? else {
            return Ok(None);
        };
        let mut columns = vec![None; self.source.names.len()];
        for (&(_, column), array) in group.file.used.iter().zip(batch.columns()) {
            columns[column] = Some(array.clone());
        }
        self.block =
            ArrowBlock { columns, rows: batch.num_rows(), origin: Some((group.file.stored, group.rows_before)) };
        group.rows_before += batch.num_rows() as u64;
        Ok(Some(&self.block))
    }
}
