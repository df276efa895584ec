//! Digests, hashes, and other ways to write bytes, numbers and URLs.

mod bytes;

mod digests;
mod hashes;
mod hex_and_base64;
mod radix;
mod url;
