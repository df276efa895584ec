//! The evidence for a column, or for each part of a nested one that has no Arrow type yet.

use arrow_schema::DataType;
use mapjoin_scan::Bump;
use mapjoin_types::nested::field_of;
use mapjoin_types::number::Digits;
use mapjoin_types::{ColumnType, Lists, Maps, Result, Type, Vector};

use super::evidence::Evidence;

/// It has the shape of the column's type.
#[derive(Clone)]
pub(super) enum ColumnEvidence {
    Known,
    Cells(Evidence),
    Parts(Vec<Self>),
}

impl ColumnEvidence {
    pub fn new(column_type: &ColumnType) -> Self {
        let parts = column_type.parts.iter();
        match column_type.arrow() {
            Some(_) => Self::Known,
            None if !column_type.ty.is_nested() => Self::Cells(Evidence::default()),
            None => Self::Parts(parts.map(|part| Self::new(&part.column_type)).collect()),
        }
    }

    /// Whether no further cell can change the verdict.
    pub fn is_decided(&self) -> bool {
        match self {
            Self::Known => true,
            Self::Cells(evidence) => evidence.is_decided(),
            Self::Parts(parts) => parts.iter().all(Self::is_decided),
        }
    }

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::Cells(ours), Self::Cells(theirs)) => ours.add(theirs),
            (Self::Parts(ours), Self::Parts(theirs)) => {
                let pairs = ours.iter_mut().zip(theirs);
                pairs.for_each(|(ours, theirs)| ours.add(theirs));
            }
            _ => {}
        }
    }

    pub fn see<'a>(
        &mut self,
        values: &Vector<'a>,
        column_type: &ColumnType,
        scratch: &'a Bump,
    ) -> Result<()> {
        match self {
            Self::Known => {}
            Self::Cells(evidence) => {
                evidence.see(values.cells(scratch)?, column_type, &mut Digits::default());
            }
            Self::Parts(parts) => {
                let open = parts.iter_mut().enumerate();
                for (position, evidence) in open.filter(|(_, part)| !part.is_decided()) {
                    let part = &column_type.parts[position];
                    let values = match (column_type.ty, position) {
                        (Type::List, _) => Lists::of(values, scratch)?.elements,
                        (Type::Map, 0) => Maps::of(values, scratch)?.keys,
                        (Type::Map, _) => Maps::of(values, scratch)?.values,
                        _ => field_of(values, &part.name, scratch)?,
                    };
                    evidence.see(&values, &part.column_type, scratch)?;
                }
            }
        }
        Ok(())
    }

    pub fn verdict(&self, column_type: &ColumnType) -> DataType {
        let mut settled = column_type.clone();
        self.settle(&mut settled);
        settled.arrow().expect("every part has been given a type")
    }

    fn settle(&self, column_type: &mut ColumnType) {
        match self {
            Self::Known => {}
            Self::Cells(evidence) => column_type.stored = Some(evidence.verdict(column_type)),
            Self::Parts(parts) => {
                for (evidence, part) in parts.iter().zip(&mut column_type.parts) {
                    evidence.settle(&mut part.column_type);
                }
            }
        }
    }
}
