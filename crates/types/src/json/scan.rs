//! Finds the members of a JSON object and the elements of an array. It checks the grammar of all
//! that it passes, builds nothing, and takes the text to be UTF-8.
//!
//! Each step takes a position and gives the one after what it has passed, or `None` for bad JSON.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use fearless_simd::{Level, prelude::*, u8x16};
use mapjoin_scan::Cell;

/// Whether a scan goes on after a part.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Continue,
    /// The rest of the text is not looked at.
    Stop,
}

/// Calls `member` with each key and value as they are written, quotes included. Returns whether the
/// text is one object.
#[inline(always)]
pub fn scan_object<'a>(text: Cell<'a>, mut member: impl FnMut(Cell<'a>, Cell<'a>) -> Flow) -> bool {
    let scanner = Scanner(text);
    let scanned = scanner.parts(
        *b"{}",
        #[inline(always)]
        |at| {
            let (key_end, start) = scanner.key(at)?;
            let end = scanner.value(start)?;
            Some((end, member(text.get(at, key_end)?, text.get(start, end)?)))
        },
    );
    scanned.is_some()
}

/// Calls `element` with each element as it is written. Returns whether the text is one array.
#[inline(always)]
pub fn scan_array<'a>(text: Cell<'a>, mut element: impl FnMut(Cell<'a>) -> Flow) -> bool {
    let scanner = Scanner(text);
    let scanned = scanner.parts(
        *b"[]",
        #[inline(always)]
        |start| {
            let end = scanner.value(start)?;
            Some((end, element(text.get(start, end)?)))
        },
    );
    scanned.is_some()
}

/// Whether the text is one value, with no space around it.
pub fn is_value(text: Cell) -> bool {
    Scanner(text).value(0) == Some(text.len())
}

#[inline]
pub fn is_number(text: Cell) -> bool {
    Scanner(text).number(0) == Some(text.len())
}

#[derive(Clone, Copy)]
struct Scanner<'a>(Cell<'a>);

impl Scanner<'_> {
    /// Past the end there are zeros, which JSON allows nowhere.
    #[inline(always)]
    fn byte(self, at: usize) -> u8 {
        self.0.bytes().get(at).copied().unwrap_or(0)
    }

    /// The next byte that is no space, and its position.
    #[inline(always)]
    fn token(self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return (byte, at);
            }
            at += 1;
        }
    }

    /// The whole text, as parts between brackets.
    #[inline(always)]
    fn parts(
        self,
        [open, close]: [u8; 2],
        mut part: impl FnMut(usize) -> Option<(usize, Flow)>,
    ) -> Option<()> {
        let (first, at) = self.token(0);
        if first != open {
            return None;
        }
        let (mut byte, mut at) = self.token(at + 1);
        if byte != close {
            loop {
                let (end, flow) = part(at)?;
                (byte, at) = self.token(end);
                if byte != b',' {
                    break;
                }
                if flow == Flow::Stop {
                    return Some(());
                }
                (_, at) = self.token(at + 1);
            }
        }
        (byte == close && self.token(at + 1).1 == self.0.len()).then_some(())
    }

    /// A key and its colon. Gives where the key ends, and where its value starts.
    #[inline(always)]
    fn key(self, at: usize) -> Option<(usize, usize)> {
        if self.byte(at) != b'"' {
            return None;
        }
        let end = self.string(at)?;
        let (byte, colon) = self.token(end);
        (byte == b':').then(|| (end, self.token(colon + 1).1))
    }

    #[inline(always)]
    fn value(self, at: usize) -> Option<usize> {
        match self.byte(at) {
            b'{' | b'[' => self.container(at),
            first => self.scalar(first, at),
        }
    }

    #[inline(always)]
    fn scalar(self, first: u8, at: usize) -> Option<usize> {
        if first == b'"' {
            return self.string(at);
        }
        if first <= b'9' {
            return self.number(at);
        }
        match self.0.bytes()[at..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Some(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
            _ => None,
        }
    }

    /// An object or an array. It does not recurse, so no depth overflows the stack.
    fn container(self, mut at: usize) -> Option<usize> {
        let mut open = Brackets::default();
        loop {
            let first = self.byte(at);
            if matches!(first, b'{' | b'[') {
                let (next, inside) = self.token(at + 1);
                // In ASCII each closing bracket stands two after its opening one.
                if next != first + 2 {
                    open.push(first == b'{');
                    at = self.start_of_value(inside, &open)?;
                    continue;
                }
                at = inside + 1;
            } else {
                at = self.scalar(first, at)?;
            }
            loop {
                if open.depth == 0 {
                    return Some(at);
                }
                let (byte, found) = self.token(at);
                if byte == b',' {
                    at = self.start_of_value(self.token(found + 1).1, &open)?;
                    break;
                }
                if byte != if open.is_object() { b'}' } else { b']' } {
                    return None;
                }
                open.pop();
                at = found + 1;
            }
        }
    }

    #[inline(always)]
    fn start_of_value(self, at: usize, open: &Brackets) -> Option<usize> {
        match open.is_object() {
            true => Some(self.key(at)?.1),
            false => Some(at),
        }
    }

    /// `at` is its opening quote.
    #[inline(always)]
    fn string(self, mut at: usize) -> Option<usize> {
        at += 1;
        while at < self.0.len() {
            let special = special_bytes(self.0.window(at));
            if special == 0 {
                at += 16;
                continue;
            }
            at += special.trailing_zeros() as usize;
            match self.byte(at) {
                b'"' => return Some(at + 1),
                b'\\' => at = self.escape(at)?,
                _ => return None,
            }
        }
        None
    }

    fn escape(self, at: usize) -> Option<usize> {
        match self.byte(at + 1) {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 2),
            b'u' => {
                let digits = self.0.bytes().get(at + 2..at + 6)?;
                digits.iter().all(u8::is_ascii_hexdigit).then_some(at + 6)
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn number(self, mut at: usize) -> Option<usize> {
        at += usize::from(self.byte(at) == b'-');
        let start = at;
        at = self.digits(at)?;
        if (self.byte(start) == b'0') & (at > start + 1) {
            return None;
        }
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            let has_sign = matches!(self.byte(at + 1), b'+' | b'-');
            at = self.digits(at + 1 + usize::from(has_sign))?;
        }
        Some(at)
    }

    /// One digit or more, eight at a time: a branch on each could not be predicted.
    #[inline(always)]
    fn digits(self, start: usize) -> Option<usize> {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        let mut at = start;
        while at < self.0.len() {
            let values = u64::from_le_bytes(self.0.window(at)) ^ (ONES * u64::from(b'0'));
            // A byte's top bit is set if its value is above nine. Only such a byte carries.
            let others = (values.wrapping_add(ONES * (0x80 - 10)) | values) & (ONES * 0x80);
            at += others.trailing_zeros() as usize / 8;
            if others != 0 {
                break;
            }
        }
        let end = at.min(self.0.len());
        (end > start).then_some(end)
    }
}

/// The brackets that are open: a bit for each, which is set for an object's.
#[derive(Default)]
struct Brackets {
    depth: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl Brackets {
    #[inline(always)]
    fn push(&mut self, is_object: bool) {
        if self.is_word_full() {
            self.outer.push(self.innermost);
        }
        self.innermost = self.innermost << 1 | u64::from(is_object);
        self.depth += 1;
    }

    #[inline(always)]
    fn pop(&mut self) {
        self.depth -= 1;
        self.innermost >>= 1;
        if self.is_word_full() {
            self.innermost = self.outer.pop().unwrap_or_default();
        }
    }

    #[inline(always)]
    fn is_word_full(&self) -> bool {
        self.depth > 0 && self.depth.is_multiple_of(64)
    }

    #[inline(always)]
    fn is_object(&self) -> bool {
        self.innermost & 1 == 1
    }
}

/// A bit for each byte that cannot stand for itself in a string.
#[inline(always)]
pub(super) fn special_bytes(bytes: [u8; 16]) -> u32 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        #[cfg(target_arch = "x86_64")]
        let simd = Level::baseline().as_sse2();
        #[cfg(target_arch = "aarch64")]
        let simd = Level::baseline().as_neon();
        if let Some(simd) = simd {
            let all = |byte: u8| u8x16::splat(simd, byte);
            let bytes = u8x16::from_slice(simd, &bytes);
            let controls = (bytes & all(0xe0)).simd_eq(all(0));
            let special = controls | bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\'));
            return special.to_bitmask() as u32;
        }
    }
    let bit = |lane: usize| u32::from(matches!(bytes[lane], ..0x20 | b'"' | b'\\')) << lane;
    (0..16).map(bit).sum()
}
