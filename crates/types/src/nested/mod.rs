//! Lists, structs and maps. A column of them travels as an Arrow array or as JSON text, and the
//! readers here take either. They also take untyped cells that hold JSON.

mod convert;
mod encoder;
mod lists;
mod maps;
mod order;
mod parts;
mod spelling;
mod structs;

pub use convert::{Conversion, check_convertible};
pub(crate) use encoder::json_options;
pub use lists::{Lists, check_absent};
pub use maps::Maps;
pub use order::order_keys;
pub use parts::{Part, UNTYPED_MARK};
pub use spelling::{is_respelt, spelt_as, write_list, write_part};
pub use structs::{field_of, structs_of, value_of};
