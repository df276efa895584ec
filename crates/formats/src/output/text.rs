use std::io::Write;

use mapjoin_scan::{Buffer, Piece};
use mapjoin_values::Result;

use super::Compression;
use crate::storage::Destination;
use crate::turns::{Stop, Turns};

/// Text output. Workers format and compress their own chunks, and take their place in the file in turn.
pub struct TextWriter<'a> {
    destination: &'a Destination,
    compression: Option<Compression>,
    /// What a worker may hold before it must wait for its turn.
    held_bytes: usize,
    stop: &'a Stop,
    turns: Turns<()>,
}

pub struct TextWorker<'a> {
    writer: &'a TextWriter<'a>,
    text: Buffer,
    packed: Vec<u8>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl<'a> TextWriter<'a> {
    pub fn new(
        destination: &'a Destination,
        compression: Option<Compression>,
        header: &str,
        held_bytes: usize,
        stop: &'a Stop,
    ) -> Result<Self> {
        let writer = Self { destination, compression, held_bytes, stop, turns: Turns::default() };
        let mut worker = writer.worker();
        worker.text.extend(header.as_bytes());
        // Even with no header: an empty compressed file is not an empty file.
        destination.append(worker.pack()?)?;
        Ok(writer)
    }

    pub fn worker(&'a self) -> TextWorker<'a> {
        TextWorker { writer: self, text: Buffer::default(), packed: Vec::new(), zstd: None }
    }
}

impl TextWorker<'_> {
    pub fn push(&mut self, chunk: u64, pieces: &[Piece], rows: usize) -> Result<()> {
        let mut row = 0;
        loop {
            row = self.text.push_rows(pieces, row..rows, self.writer.held_bytes);
            if row == rows {
                return Ok(());
            }
            self.write(chunk, false)?;
        }
    }

    pub fn end_chunk(&mut self, chunk: u64) -> Result<()> {
        self.write(chunk, true)
    }

    fn write(&mut self, chunk: u64, is_end: bool) -> Result<()> {
        let writer = self.writer;
        let bytes = if self.text.is_empty() { &[][..] } else { self.pack()? };
        let turn = writer.turns.take(chunk, writer.stop)?;
        writer.destination.append_then(bytes, || turn.pass_if(is_end))?;
        self.text.clear();
        Ok(())
    }

    /// Each piece is a whole gzip member or zstd frame, and readers take any number of those in a row.
    fn pack(&mut self) -> Result<&[u8]> {
        self.packed.clear();
        match self.writer.compression {
            None => return Ok(&self.text),
            Some(Compression::Gzip) => {
                let mut encoder = sirocco::deflate::Writer::new(
                    sirocco::Format::Gzip,
                    sirocco::deflate::Level::new(3),
                    &mut self.packed,
                );
                encoder.write_all(&self.text)?;
                encoder.finish()?;
            }
            Some(Compression::Zstd) => {
                let compressor = match &mut self.zstd {
                    Some(compressor) => compressor,
                    none => none.insert(zstd::bulk::Compressor::new(1)?),
                };
                compressor.include_checksum(true)?;
                self.packed.reserve(zstd::zstd_safe::compress_bound(self.text.len()));
                compressor.compress_to_buffer(&self.text, &mut self.packed)?;
            }
        }
        Ok(&self.packed)
    }
}
