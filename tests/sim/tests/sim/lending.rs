//! `lending`.

use crate::json;

#[test]
fn each_rule_spares_owners_the_wait_and_checkpoints_spare_guests_the_waste() {
    let summary = json("lending --workstations 2");
    let [none, runs @ ..] = &summary["runs"].as_array().unwrap()[..] else { panic!("{summary}") };
    let figure = |run: &serde_json::Value, name: &str| run[name].as_f64().unwrap();
    assert_eq!((figure(none, "evictions"), figure(none, "wasted")), (0.0, 0.0));
    assert!(figure(none, "owners_mean_wait_minutes") > 20.0, "{none}");
    for [without, with] in runs.as_chunks().0 {
        assert!(figure(with, "owners_mean_wait_minutes") < 2.0, "{with}");
        assert!(figure(with, "wasted") * 4.0 < figure(without, "wasted"), "{with} {without}");
    }
}
