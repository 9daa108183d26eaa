//! Ranking and admission.

use smartgrid_proto::Needs;
use smartgrid_script::{Admission, Learned, Offer, Ranking, ScriptError, Verdict};

use crate::nest::advert;

fn scores(body: &str, sites: usize) -> Result<Vec<f64>, ScriptError> {
    let adverts = [advert(1), advert(2)];
    let sites = adverts.iter().cycle().take(sites).map(|it| (it, Learned::default()));
    let ranking = Ranking::compile(&format!("fn rank(site, task, learned) {{ {body} }}"))?;
    ranking.scores(&Needs::default(), sites)
}

fn judge(body: &str) -> Result<Verdict, ScriptError> {
    let (home, needs) = (advert(2), Needs::default());
    let offer =
        Offer { home: home.site(), name: home.name(), user: None, needs: &needs, waiting: 5 };
    Admission::compile(&format!("fn admit(offer, site) {{ {body} }}"))?.judge(offer, &advert(1))
}

#[test]
fn a_score_is_a_finite_number() {
    assert_eq!(scores("site.cores + task.cores + learned.fitness", 2), Ok(vec![2.0, 3.0]));
    for (body, fault) in [
        ("let a = 1;", "gives nothing"),
        ("0.0 / 0.0", "gives NaN"),
        ("loop {}", "more than 5000 operations"),
        ("for i in 0..4000 {} 1", "ranking all the sites takes more than 100000"),
        ("report(1)", "only an ant can call `report`"),
    ] {
        let error = scores(body, 100).unwrap_err();
        assert!(error.message.contains(fault), "{body}: {error}");
    }
}

#[test]
fn a_comparison_that_makes_no_sense_fails_rather_than_being_false() {
    for test in ["offer.task.time > 60", "1.5 <= offer.task.time", "site.labels.price < 3"] {
        assert!(judge(&format!("if {test} {{ `no` }} else {{ true }}")).is_err(), "{test}");
    }
    assert_eq!(judge("`a` < `b` && 1 < 1.5 && () == () && 1 != ()"), Ok(Verdict::Accept));
}

#[test]
fn only_true_accepts() {
    assert_eq!(judge("offer.home == `n2` && site.name == `n1`"), Ok(Verdict::Accept));
    assert_eq!(judge("`${offer.waiting} wait`"), Ok(Verdict::Decline("5 wait".into())));
    assert!(matches!(judge("offer.task.time != ()"), Ok(Verdict::Decline(_))));
    assert!(judge("1").is_err() && judge("").is_err() && judge("!(offer.task.coers > 1)").is_err());
}
