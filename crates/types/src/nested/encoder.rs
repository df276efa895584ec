//! Lists, structs and maps as JSON that reads back as the same values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, MapArray};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef};
use mapjoin_scan::Bump;

use crate::vector::Vector;

pub(crate) fn json_options() -> EncoderOptions {
    EncoderOptions::default()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(Lossless))
}

/// Encodes what Arrow would lose or refuse.
#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            DataType::Map(..) => {
                let map = array.as_map();
                let keys = make_encoder(field, map.keys(), options)?;
                Box::new(AnyKeys {
                    map,
                    keys,
                    values: make_encoder(field, map.values(), options)?,
                })
            }
            float if float.is_floating() => Box::new(Printed::new(array, |text| {
                text.ends_with(|c: char| c.is_ascii_digit())
            })?),
            DataType::Duration(_) => Box::new(Printed::new(array, |_| true)?),
            DataType::Timestamp(_, Some(_)) => Box::new(Printed::new(array, |_| false)?),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

/// Values as they print outside JSON. Those that JSON has no bare form for, such as `NaN`, are
/// strings.
struct Printed {
    texts: ArrayRef,
    is_bare: fn(&str) -> bool,
}

impl Printed {
    fn new(array: &dyn Array, is_bare: fn(&str) -> bool) -> Result<Self, ArrowError> {
        let scratch = Bump::new();
        let cells = Vector::Flat(arrow_array::make_array(array.to_data())).cells(&scratch);
        let texts = cells.and_then(|cells| Vector::Cells(cells).into_array());
        Ok(Self {
            texts: texts.map_err(|error| ArrowError::ExternalError(error.into()))?,
            is_bare,
        })
    }
}

impl Encoder for Printed {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.texts.as_string::<i32>().value(row);
        let quote: &[u8] = if (self.is_bare)(text) { b"" } else { b"\"" };
        out.extend([quote, text.as_bytes(), quote].into_iter().flatten());
    }
}

/// A map as an object. Keys that are not strings are put in quotes.
struct AnyKeys<'a> {
    map: &'a MapArray,
    keys: NullableEncoder<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for AnyKeys<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let entries =
            self.map.value_offsets()[row] as usize..self.map.value_offsets()[row + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            out.extend((entry > entries.start).then_some(b','));
            let start = out.len();
            self.keys.encode(entry, out);
            if out[start] != b'"' {
                let bare = out.split_off(start);
                out.push(b'"');
                for byte in bare {
                    out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                    out.push(byte);
                }
                out.push(b'"');
            }
            out.push(b':');
            if self.values.is_null(entry) {
                out.extend(b"null")
            } else {
                self.values.encode(entry, out)
            }
        }
        out.push(b'}');
    }
}
