//! Unsigned LEB128 numbers, and texts that follow their length.

use super::Damage;

const SHORT: Damage = Damage("a record ends too soon");

pub fn put(out: &mut Vec<u8>, number: impl Into<u64>) {
    let mut number = number.into();
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The length of `bytes`, and then those.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Nothing as 0, and each number as one more.
pub fn put_optional(out: &mut Vec<u8>, number: Option<u32>) {
    put(out, number.map_or(0, |number| u64::from(number) + 1));
}

/// What is left to read.
pub struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Up to four bytes are read without a branch on their number, which a processor cannot foresee.
    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Damage> {
        let word = self.0.first_chunk().map_or(u32::MAX, |bytes| u32::from_le_bytes(*bytes));
        let ends = !word & 0x8080_8080;
        if ends == 0 {
            return self.long_number();
        }
        self.0 = &self.0[ends.trailing_zeros() as usize / 8 + 1..];
        let word = word & (ends ^ (ends - 1));
        let pairs = word & 0x007f_007f | (word & 0x7f00_7f00) >> 1;
        Ok((pairs & 0x3fff | (pairs & 0x3fff_0000) >> 2).into())
    }

    #[cold]
    fn long_number(&mut self) -> Result<u64, Damage> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first().ok_or(SHORT)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Damage("a number is too long"))
    }

    pub fn small(&mut self) -> Result<u32, Damage> {
        self.number()?.try_into().map_err(|_| Damage("a number is too large"))
    }

    /// The number of one of `count` earlier records.
    #[inline(always)]
    pub fn reference(&mut self, count: usize) -> Result<u32, Damage> {
        check(self.number()?, count)
    }

    pub fn optional_reference(&mut self, count: usize) -> Result<Option<u32>, Damage> {
        self.number()?.checked_sub(1).map(|number| check(number, count)).transpose()
    }

    /// Bytes that follow their length.
    pub fn bytes(&mut self) -> Result<&'a [u8], Damage> {
        let length = self.small()? as usize;
        self.0.split_off(..length).ok_or(SHORT)
    }

    pub fn text(&mut self) -> Result<&'a str, Damage> {
        str::from_utf8(self.bytes()?).map_err(|_| Damage("a text is not UTF-8"))
    }
}

#[inline]
pub fn check(number: u64, count: usize) -> Result<u32, Damage> {
    if number < count as u64 {
        Ok(number as u32)
    } else {
        Err(Damage("a record refers to nothing"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_any_length_is_read_whatever_follows_it() {
        for number in (0..64).flat_map(|bits| [(1u64 << bits) - 1, 1 << bits]) {
            for rest in [&[][..], &[0xff; 4], &[0; 4]] {
                let mut bytes = Vec::new();
                put(&mut bytes, number);
                assert!(ByteReader(&bytes[..bytes.len() - 1]).number().is_err());
                bytes.extend(rest);
                let mut reader = ByteReader(&bytes);
                assert_eq!((reader.number().unwrap(), reader.0), (number, rest));
            }
        }
    }
}
