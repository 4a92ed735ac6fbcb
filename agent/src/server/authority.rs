//! Lets gRPC's C library, which Python, C++ and Ruby use, in over a Unix socket.
//!
//! It sends the socket's percent-encoded path as `:authority`, and the `h2` crate resets a stream
//! with `%` in its host. The server has no use for the value, so each `%` becomes `-` on the way
//! in. No length changes, so both sides' header tables stay in step.

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const HEADERS_FRAME: u8 = 1;
/// The header's name as that library writes it: its length, then its bytes without Huffman coding.
const NAME: &[u8] = b"\x0a:authority";

/// Follows the bytes that a client sends, however they are split.
pub struct AuthorityFilter {
    header: Vec<u8>,
    /// What is left of the preface or of a frame's payload.
    remaining: usize,
    field: Field,
}

#[derive(Clone, Copy)]
enum Field {
    /// Not in a HEADERS frame, or past the value.
    Elsewhere,
    /// After this many bytes of [`NAME`].
    Name(usize),
    /// Before the second and third bytes of a length of 127 or more, with its sum and shift so far.
    Length(usize, u32),
    /// In the value, with this many bytes left.
    Value(usize),
}

impl AuthorityFilter {
    /// A filter for the start of a connection.
    pub fn new() -> Self {
        Self { header: Vec::new(), remaining: PREFACE_BYTES, field: Field::Elsewhere }
    }

    /// Mends the connection's next bytes in place.
    pub fn apply(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            if self.remaining > 0 {
                self.remaining -= 1;
                self.field = self.field.after(byte);
                continue;
            }
            self.header.push(*byte);
            if let Some(&[high, middle, low, kind, ..]) =
                self.header.as_array::<FRAME_HEADER_BYTES>()
            {
                self.remaining = u32::from_be_bytes([0, high, middle, low]) as usize;
                self.field = if kind == HEADERS_FRAME { Field::Name(0) } else { Field::Elsewhere };
                self.header.clear();
            }
        }
    }
}

impl Field {
    /// A length has 7 bits a byte. The top bit means Huffman coding in its first, and "more" after.
    fn after(self, byte: &mut u8) -> Self {
        let bits = usize::from(*byte & 0x7f);
        match (self, *byte) {
            (Self::Name(matched), _) if matched < NAME.len() => match *byte {
                byte if byte == NAME[matched] => Self::Name(matched + 1),
                byte => Self::Name(usize::from(byte == NAME[0])),
            },
            (Self::Name(_), ..0x7f) => Self::Value(bits),
            (Self::Name(_), 0x7f) => Self::Length(bits, 0),
            (Self::Length(sum, shift), ..0x80) => Self::Value(sum + (bits << shift)),
            (Self::Length(sum, 0), _) => Self::Length(sum + bits, 7),
            (Self::Value(left @ 1..), _) => {
                if *byte == b'%' {
                    *byte = b'-';
                }
                Self::Value(left - 1)
            }
            _ => Self::Elsewhere,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same bytes as a HEADERS frame, with `separator` in the authority, and as a DATA frame.
    fn connection(length: &[u8], parts: usize, separator: &str) -> Vec<u8> {
        let mut bytes = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        for (kind, separator) in [(HEADERS_FRAME, separator), (0, "%")] {
            let value = format!("a{separator}2F").repeat(parts);
            let payload = [b"%\x0a\x40", NAME, length, value.as_bytes(), b"%"].concat();
            bytes.extend(&(payload.len() as u32).to_be_bytes()[1..]);
            bytes.extend([kind, 4, 0, 0, 0, 1]);
            bytes.extend(payload);
        }
        bytes
    }

    #[test]
    fn only_the_authority_changes_however_the_bytes_are_split() {
        for (length, parts) in [(&[8][..], 2), (&[127, 1], 32), (&[127, 0x81, 1], 64)] {
            for piece in 1..40 {
                let mut bytes = connection(length, parts, "%");
                let mut filter = AuthorityFilter::new();
                bytes.chunks_mut(piece).for_each(|chunk| filter.apply(chunk));
                assert_eq!(bytes, connection(length, parts, "-"));
            }
        }
    }
}
