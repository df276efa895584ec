//! `md5`, `sha1` and `sha2`, as hexadecimal digits in lower case.

use inventory::submit as register;
use mapjoin_plan::{NamedFunction, TypedExpr};
use mapjoin_types::Type::Text;
use mapjoin_types::{Error, Result, Vector};
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::bytes::{bind_encoder, bytes_of};
use super::hex_and_base64::write_hex;
use crate::functions::text::rewrite;
use crate::functions::{Arguments, Definition, ScalarCall};

register!(of_bytes::<Md5>(&["md5"]));
register!(of_bytes::<Sha1>(&["sha1", "sha"]));
register!(of_bytes::<Sha224>(&["sha224"]));
register!(of_bytes::<Sha256>(&["sha256"]));
register!(of_bytes::<Sha384>(&["sha384"]));
register!(of_bytes::<Sha512>(&["sha512"]));
register!(Definition::custom(&["sha2"], 2..=2, bind_sha2));

const fn of_bytes<D: Digest>(names: &'static [&'static str]) -> Definition {
    Definition::custom(names, 1..=1, bind_encoder).evaluated_by(digest::<D>)
}

fn bind_sha2(call: &ScalarCall) -> Result<TypedExpr> {
    let bits = match call.literal(1, "the number of bits")? {
        "0" => "256",
        bits @ ("224" | "256" | "384" | "512") => bits,
        _ => return Err(Error::usage("sha2 has 224, 256, 384 or 512 bits")),
    };
    let function = NamedFunction::new(&format!("sha{bits}"));
    let digest = function.of([bytes_of(&call.arguments[0])]);
    Ok(TypedExpr::new(digest, Text))
}

fn digest<'a, D: Digest>(arguments: &dyn Arguments<'a>) -> Result<Vector<'a>> {
    rewrite(arguments, |_, cell, out| {
        write_hex(&D::digest(cell.bytes()), out);
        Ok(())
    })
}
