//! Decimal numbers held exactly, so that a sweep in steps of 0.1 meets its end.

use smartgrid_proto::Axis;

pub(crate) const MAX_DECIMALS: u8 = 18;

/// The number `digits` / 10^`decimals`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    pub(crate) digits: i64,
    pub(crate) decimals: u8,
}

impl Decimal {
    /// Reads a number such as `10` or `-0.25`.
    pub(crate) fn plain(text: &str) -> Option<Self> {
        let (digits, decimals) = digits_and_decimals(text)?;
        Some(Self { digits, decimals: decimals.try_into().ok()? })
    }

    /// Reads XML Schema's finite doubles, as far as 64 bits hold their digits.
    pub(crate) fn with_exponent(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (digits, decimals) = digits_and_decimals(mantissa)?;
        let shift = i64::from(exponent.parse::<i16>().ok()?) - decimals as i64;
        let digits = digits.checked_mul(10_i64.checked_pow(shift.try_into().unwrap_or(0))?)?;
        let decimals = u8::try_from(-shift.min(0)).ok().filter(|&it| it <= MAX_DECIMALS)?;
        Some(Self { digits, decimals })
    }

    /// The number times 10^18. It must have at most [`MAX_DECIMALS`].
    pub(crate) fn units(self) -> i128 {
        i128::from(self.digits) * unit(self.decimals)
    }

    pub(crate) fn is_whole(self) -> bool {
        self.units() % unit(0) == 0
    }
}

/// A number without its point, and how many of its digits came after that.
fn digits_and_decimals(text: &str) -> Option<(i64, usize)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(([whole, fraction].concat().parse().ok()?, fraction.len()))
}

/// What the last digit of a number with this many decimals is worth, in [`Decimal::units`].
fn unit(decimals: u8) -> i128 {
    10_i128.pow((MAX_DECIMALS - decimals).into())
}

pub(crate) enum LoopError {
    Endless,
    TooManyDigits,
}

/// The numbers from `start` to `end` inclusive, each printed with `decimals` decimals.
pub(crate) fn numbers(name: &str, bounds: [Decimal; 3], decimals: u8) -> Result<Axis, LoopError> {
    let [start, end, step] = bounds.map(Decimal::units);
    if step == 0 || (end - start).signum() == -step.signum() {
        return Err(LoopError::Endless);
    }
    let count = u64::try_from((end - start) / step + 1).unwrap_or(u64::MAX);
    let digits = |it: i128| i64::try_from(it / unit(decimals)).or(Err(LoopError::TooManyDigits));
    let (first, step) = (digits(start)?, digits(step)?);
    Ok(Axis::Numbers { name: name.into(), first, step, count, decimals })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_after_the_point_makes_no_number() {
        for text in [".-5", ".+5", "1.-5", "-.-5"] {
            assert!(Decimal::plain(text).is_none(), "{text}");
        }
        assert_eq!(Decimal::plain("-.5").map(|it| (it.digits, it.decimals)), Some((-5, 1)));
    }

    #[test]
    fn what_is_read_as_a_decimal_is_the_double_of_that_text() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let pieces = ["0", "1", "25", "999999", ".", "-", "+", "e", "E", "é"];
            let length = random.usize(..7);
            let text: String = (0..length).map(|_| random.choice(pieces).unwrap()).collect();
            if let Some(units) = Decimal::with_exponent(&text).map(Decimal::units) {
                assert_eq!(format!("{units}e-18").parse::<f64>(), text.parse(), "{text}");
                read += 1;
            }
        }
        assert!(read > 1000);
    }
}
