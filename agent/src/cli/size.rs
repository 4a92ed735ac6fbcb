//! Sizes in bytes, as people type them.

/// Takes `256MiB`, `256Mi`, `256m`, `1.5 G`, `256MB` or a number of bytes. Only with a bare `B`
/// is a unit decimal.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = match unit.as_bytes() {
        [] | b"b" => Some(1.0),
        [prefix, rest @ ..] => {
            let base = match rest {
                [] | b"i" | b"ib" => Some(1024f64),
                b"b" => Some(1000.0),
                _ => None,
            };
            let power = b"kmgt".iter().position(|known| known == prefix);
            base.zip(power).map(|(base, power)| base.powi(power as i32 + 1))
        }
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    let bytes = bytes.filter(|bytes| (1.0..=(1u64 << 50) as f64).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or("a size is a number and a unit, such as 256MiB or 1.5GiB")
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["256MiB", " 256 mib\r", "256Mi", "256M", "0.25g", "268435456", "262144K"] {
            assert_eq!(parse(text), Ok(256 << 20), "{text}");
        }
        assert_eq!(parse("256MB"), Ok(256_000_000));
        for text in ["", "MiB", "-1G", "0", "1,5G", "12 parsecs", "inf", "9999999T"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
