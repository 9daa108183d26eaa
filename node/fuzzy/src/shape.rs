//! Membership functions: how far a value belongs to a term.

/// A membership function, with degrees from 0 to 1.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Shape {
    /// Straight lines through at least one point, in order of value, and level beyond both ends.
    Points(Vec<(f64, f64)>),
    /// These values alone, each to its degree.
    Singletons(Vec<(f64, f64)>),
    /// Half a Gaussian up to the first mean and half a Gaussian from the second, each given with
    /// its deviation.
    Gaussian { rise: (f64, f64), fall: (f64, f64) },
    /// The generalised bell curve.
    Bell { centre: f64, width: f64, slope: f64 },
    /// The logistic curve.
    Sigmoid { centre: f64, slope: f64 },
    /// Exponential decay on both sides of the centre.
    Spike { centre: f64, width: f64 },
    /// Two parabolas that lead from 0 at `foot` to 1 at `top`, which may lie on either side.
    Smooth { foot: f64, top: f64 },
    /// The product of two shapes.
    Product(Box<[Shape; 2]>),
    /// The absolute difference of two shapes.
    Difference(Box<[Shape; 2]>),
    /// A shape scaled down to a height.
    Lowered(Box<Shape>, f64),
}

impl Shape {
    pub(crate) fn degree(&self, x: f64) -> f64 {
        let gaussian =
            |(mean, deviation): (f64, f64)| (-0.5 * ((x - mean) / deviation).powi(2)).exp();
        match *self {
            Self::Points(ref points) => along(points, x),
            Self::Singletons(ref points) => highest_at(points, x).unwrap_or(0.0),
            Self::Gaussian { rise, fall } => {
                let left = if x < rise.0 { gaussian(rise) } else { 1.0 };
                let right = if x > fall.0 { gaussian(fall) } else { 1.0 };
                left * right
            }
            Self::Bell { centre, width, slope } => {
                1.0 / (1.0 + ((x - centre) / width).abs().powf(2.0 * slope))
            }
            Self::Sigmoid { centre, slope } => 1.0 / (1.0 + (slope * (centre - x)).exp()),
            Self::Spike { centre, width } => (-10.0 * ((x - centre) / width).abs()).exp(),
            Self::Smooth { foot, top } => match ((x - foot) / (top - foot)).clamp(0.0, 1.0) {
                way @ ..0.5 => 2.0 * way * way,
                way => 1.0 - 2.0 * (1.0 - way).powi(2),
            },
            Self::Product(ref pair) => pair[0].degree(x) * pair[1].degree(x),
            Self::Difference(ref pair) => (pair[0].degree(x) - pair[1].degree(x)).abs(),
            Self::Lowered(ref shape, height) => shape.degree(x) * height,
        }
    }

    /// Its corners and peaks, and the values beyond which it is all but level. There is at least
    /// one.
    pub(crate) fn landmarks(&self) -> Vec<f64> {
        let around = |centre: f64, reach: f64| vec![centre - reach, centre, centre + reach];
        match *self {
            Self::Points(ref points) | Self::Singletons(ref points) => {
                points.iter().map(|&(x, _)| x).collect()
            }
            Self::Gaussian { rise, fall } => {
                vec![rise.0 - 4.0 * rise.1, rise.0, fall.0, fall.0 + 4.0 * fall.1]
            }
            Self::Bell { centre, width, slope } => {
                around(centre, width * 999_f64.powf(0.5 / slope.abs().max(0.5)))
            }
            Self::Sigmoid { centre, slope } => around(centre, 9.0 / slope),
            Self::Spike { centre, width } => around(centre, width),
            Self::Smooth { foot, top } => vec![foot, top],
            Self::Product(ref pair) | Self::Difference(ref pair) => {
                pair.iter().flat_map(Self::landmarks).collect()
            }
            Self::Lowered(ref shape, _) => shape.landmarks(),
        }
    }
}

fn along(points: &[(f64, f64)], x: f64) -> f64 {
    let (before, rest) = points.split_at(points.partition_point(|&(at, _)| at < x));
    match (before.last(), rest.first()) {
        // An upright edge belongs to the term.
        (_, Some(&(at, _))) if at == x => highest_at(rest, x).unwrap_or(0.0),
        (Some(&(x0, y0)), Some(&(x1, y1))) => y0 + (y1 - y0) * ((x - x0) / (x1 - x0)),
        (Some(&(_, level)), None) | (None, Some(&(_, level))) => level,
        (None, None) => 0.0,
    }
}

fn highest_at(points: &[(f64, f64)], x: f64) -> Option<f64> {
    points.iter().filter(|&&(at, _)| at == x).map(|&(_, degree)| degree).reduce(f64::max)
}
