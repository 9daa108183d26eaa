//! The autonomic classifier, after Dazzi, Panciatici and Pasquali.

use std::collections::VecDeque;

use super::classes::{Classes, Target};

/// Sorts measures into classes, counted from 0 for the lowest. It must be given the same
/// [`Classes`] throughout, and only finite measures.
#[derive(Debug, Default)]
pub struct Classifier {
    /// The latest measures, each with the class that it got.
    window: VecDeque<(f64, u8)>,
    /// Empty until the first measure.
    tuned: Vec<f64>,
}

impl Classifier {
    /// The measure at which each class but the lowest begins, as of now.
    pub fn thresholds<'a>(&'a self, classes: &'a Classes) -> &'a [f64] {
        match classes {
            Classes::Tuned(_) => &self.tuned,
            Classes::Fixed(thresholds) => &thresholds.0,
        }
    }

    /// The class that a measure has now. A higher measure never has a lower one.
    pub(crate) fn class_of(&self, classes: &Classes, measure: f64) -> u8 {
        self.thresholds(classes).partition_point(|&threshold| threshold <= measure) as u8
    }

    /// Classifies a newcomer. If the window has then strayed from the target, the thresholds move
    /// to its quantiles.
    pub fn admit(&mut self, classes: &Classes, measure: f64) -> u8 {
        let class = self.class_of(classes, measure);
        if let Classes::Tuned(target) = classes {
            if self.window.len() == target.window {
                self.window.pop_front();
            }
            self.window.push_back((measure, class));
            if target.distance(self.window.iter().map(|&(_, class)| class)) > target.tolerance {
                self.tune(target);
            }
        }
        class
    }

    fn tune(&mut self, target: &Target) {
        let mut sorted = Vec::from_iter(self.window.iter().map(|&(measure, _)| measure));
        sorted.sort_unstable_by(f64::total_cmp);
        self.tuned = target.cuts().map(|share| threshold(&sorted, share)).collect();
    }
}

/// The threshold that leaves as nearly this share below it as can be. Equal measures cannot be
/// parted, so they all go to the side on which most of them lie.
fn threshold(sorted: &[f64], share: f64) -> f64 {
    let cut = share * sorted.len() as f64;
    let measure = sorted[(cut as usize).min(sorted.len() - 1)];
    let first = sorted.partition_point(|&other| other < measure);
    let end = sorted.partition_point(|&other| other <= measure);
    if (first + end) as f64 / 2.0 > cut { measure } else { measure.next_up() }
}

#[cfg(test)]
mod tests {
    use super::super::Thresholds;
    use super::*;

    fn tuned(shares: &[f64]) -> Classes {
        Classes::Tuned(Target::new(shares).unwrap())
    }

    fn after(classes: &Classes, measures: impl IntoIterator<Item = f64>) -> Classifier {
        let mut classifier = Classifier::default();
        for measure in measures {
            classifier.admit(classes, measure);
        }
        classifier
    }

    #[test]
    fn equal_measures_go_to_the_class_in_which_most_of_them_lie() {
        let classes = tuned(&[20.0, 60.0, 20.0]);
        let stream = [1.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0, 9.0].repeat(50);
        let classifier = after(&classes, stream);
        assert_eq!([1.0, 5.0, 9.0].map(|it| classifier.class_of(&classes, it)), [0, 1, 2]);
    }

    #[test]
    fn one_newcomer_is_told_from_a_window_full_of_another_measure() {
        let classes = Classes::Tuned(Target::default());
        for (newcomer, class) in [(1.0, 0), (9.0, 4)] {
            let classifier = after(&classes, [5.0; 300].into_iter().chain([newcomer]));
            assert_eq!([5.0, newcomer].map(|it| classifier.class_of(&classes, it)), [2, class]);
        }
    }

    #[test]
    fn the_thresholds_rest_within_the_tolerance_and_follow_a_shift() {
        let classes = tuned(&[1.0, 1.0]);
        let mut classifier = after(&classes, [10.0, 20.0].repeat(200));
        let settled = classifier.thresholds(&classes).to_vec();
        for measure in [0.0, 99.0].repeat(200) {
            classifier.admit(&classes, measure);
            assert_eq!(classifier.thresholds(&classes), settled);
        }
        for measure in [100.0, 200.0].repeat(125) {
            classifier.admit(&classes, measure);
        }
        assert_eq!([100.0, 200.0].map(|it| classifier.class_of(&classes, it)), [0, 1]);
    }

    #[test]
    fn a_fixed_threshold_belongs_to_the_class_above_it_whatever_comes() {
        let classes = Classes::Fixed(Thresholds::new(vec![10.0, 20.0]).unwrap());
        let classifier = after(&classes, [0.0; 300]);
        assert_eq!([9.9, 10.0, 20.0].map(|it| classifier.class_of(&classes, it)), [0, 1, 2]);
    }

    #[test]
    fn any_number_of_classes_keeps_its_thresholds_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 7, 255] {
            let classes = tuned(&Vec::from_iter((0..count).map(|_| random.f64() + 1e-9)));
            let mut classifier = Classifier::default();
            for _ in 0..400 {
                assert!(classifier.admit(&classes, random.i8(-9..9).into()) < count);
                assert!(classifier.thresholds(&classes).is_sorted());
            }
        }
    }
}
