//! Lists of lines and CSV tables.

use std::collections::BTreeSet;

use smartgrid_formats::{Rules, RulesIn, read_values};
use smartgrid_proto::Form;

const CSV: Form = Form::Csv(Vec::new());

/// The names, and then the cells.
fn read(file: impl AsRef<[u8]>, form: &Form) -> Vec<String> {
    let table = read_values(file.as_ref(), "line", form, &Rules::default()).unwrap().table;
    table.columns.iter().cloned().chain(table.cells.iter()).collect()
}

#[track_caller]
fn refused(file: impl AsRef<[u8]>, expected: &str) {
    let found =
        read_values(file.as_ref(), "line", &CSV, &Rules::default()).unwrap_err().one_line("t");
    assert!(found.contains(expected), "{found:?} lacks {expected:?}");
}

/// The same text as different programs save it.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(
            format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes),
        )
    };
    let texts = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', "\n\n  \n"),
        format!("\n{text}"),
        text.trim_end().to_owned(),
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        .collect()
}

#[test]
fn lines_are_the_same_however_they_were_saved() {
    for file in as_saved(" a  b\n\"é\", $(c)\n#ff0000\n") {
        assert_eq!(read(file, &Form::Lines), ["line", " a  b", "\"é\", $(c)", "#ff0000"]);
    }
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    let clean = "name,learning rate\n\"é, \"\"b\"\"\",0.1\n$(c),\n";
    let others = [
        "name;learning rate\né, \"b\";0.1\n;\n$(c);\n",
        "sep=;\nname;learning rate\né, \"b\";0.1\n$(c);\n",
        "name\tlearning rate\né, \"b\"\t0.1\n$(c)\t\n",
        "name,learning rate,,\n\"é, \"\"b\"\"\",0.1,,\n,,,\n$(c),,,\n",
        "\"name\", learning rate\n\"é, \"\"b\"\"\", 0.1\n$(c), \n",
    ];
    for file in as_saved(clean).into_iter().chain(others.map(Vec::from)) {
        assert_eq!(read(file, &CSV), ["name", "learning_rate", "é, \"b\"", "0.1", "$(c)", ""]);
    }
}

#[test]
fn row_numbers_commas_in_names_and_unwanted_columns_do_no_harm() {
    assert_eq!(read(",a\n0,x\n", &CSV), ["a", "x"]);
    assert_eq!(read("mass, kg;size, cm\n1;2\n", &CSV), ["mass_kg", "size_cm", "1", "2"]);
    assert_eq!(read("größe,b\n1,2\n", &Form::Csv(vec!["b".into()])), ["b", "2"]);
}

#[test]
fn a_cell_keeps_its_spaces_and_line_breaks() {
    assert_eq!(read("a,b\n\" x \",\"y\nz\"\n", &CSV), ["a", "b", " x ", "y\nz"]);
}

#[test]
fn a_table_that_could_be_misread_is_refused_at_its_line() {
    refused("a,b\ns1,x,y\ns2,x,y\n", "t:2:1: this row has a value in column 3, which has no name");
    refused("name\nSmith, John\nDoe, Jane\n", "t:2:1: this row has a value in column 2");
    refused("# id,kind\nk1,root\n", "t:1:1: this line could be the header, or a remark");
    refused(
        "a,b\n1,2\n\n3\n",
        "t:4:1: this row has 1 of the table's 2 columns, and no cell for `b`",
    );
    refused("a,b\n1,\"2\n3,4\n", "t:2:1: a quote in this row is never closed");
    refused("a,b\n1,2\na,b\n", "t:3:1: this row repeats the names");
    refused("1,2\n3,4\n", "\"1\" cannot name a column");
    refused("a b,a-b\n1,2\n", "two columns are named `a_b`");
    refused("a,b\n", "lists no values");
    refused(b"PK\x03\x04", "a workbook");
}

#[test]
fn a_decimal_comma_or_an_unseen_space_is_passed_on_with_a_warning() {
    let listed = read_values(b"a\nb \n", "", &Form::Lines, &Rules::default()).unwrap();
    assert_eq!(listed.table.cells.at(1), "b ");
    assert!(listed.warning.unwrap().one_line("t").starts_with("t:2:1: this line ends in a space"));
    let listed = read_values(b"a;b\n1;0,5\n", "", &CSV, &Rules::default()).unwrap();
    assert_eq!(listed.table.cells.at(1), "0,5");
    assert!(listed.warning.unwrap().one_line("t").starts_with("t:2:1: tasks get \"0,5\""));
}

/// The names and the cells, for a job that uses these names and has these rules.
fn read_for(file: &str, form: &Form, used: &[&str], [skip, keep]: [&[&str]; 2]) -> String {
    let texts = |texts: &[&str]| Vec::from_iter(texts.iter().map(|&text| text.to_owned()));
    let used = BTreeSet::from_iter(texts(used));
    let (written_in, skip, keep) = (RulesIn::JobFile, texts(skip), texts(keep));
    match read_values(
        file.as_bytes(),
        "line",
        form,
        &Rules { written_in, used: Some(&used), skip, keep },
    ) {
        Ok(listed) => {
            let names = listed.table.columns.iter().map(String::as_str);
            Vec::from_iter(names.map(str::to_owned).chain(listed.table.cells.iter())).join(" ")
        }
        Err(error) => error.with_hint("t"),
    }
}

#[test]
fn remarks_and_a_title_above_the_header_change_nothing() {
    let many = "# remark\n".repeat(100);
    let tops = [
        "# made by Jo\n# on Monday\n",
        "#remark\n",
        "## a; b\tc | d, e, f\n",
        "# Samples of May, by Jo\n",
        "Results\n",
        "Sample sheet@@\n@@\n",
        "\"Samples, May\"@@\n",
        "Samples of May, by Jo\n\n",
        "Report\nExported:@2024-05-01\n\n# and checked\n",
        "// it's a \"remark\n",
        &many,
    ];
    for (top, separator) in tops.iter().flat_map(|top| [",", ";", "\t"].map(|it| (top, it))) {
        let file =
            format!("{top}id@kind@n\nk1@root@1\n# aside\nk2@leaf@2\n").replace('@', separator);
        for used in [&[][..], &["id"]] {
            assert_eq!(
                read_for(&file, &CSV, used, [&[]; 2]),
                "id kind n k1 root 1 k2 leaf 2",
                "{file}"
            );
        }
    }
    for top in ["# a remark\n", "# remark\n", "My samples\n"] {
        assert_eq!(read_for(&format!("{top}id\nk1\n"), &CSV, &["id"], [&[]; 2]), "id k1");
    }
    assert_eq!(read("# one\n#\n## two\na\n", &Form::Lines), ["line", "a"]);
}

#[test]
fn a_header_may_begin_with_a_hash() {
    assert_eq!(read("##v4\n#CHROM\tPOS\nchr1\t5\n", &CSV), ["CHROM", "POS", "chr1", "5"]);
    assert_eq!(read("# x,y\n1,2\n", &CSV), ["x", "y", "1", "2"]);
    assert_eq!(read("#,a\n1,x\n", &CSV), ["a", "x"]);
    let either = "#old,names\nid,kind\nk1,root\n";
    assert_eq!(read_for(either, &CSV, &["old"], [&[]; 2]), "old names id kind k1 root");
    assert_eq!(read(either, &Form::Csv(vec!["kind".into()])), ["kind", "root"]);
}

#[test]
fn a_row_that_may_be_no_task_is_refused_until_the_job_says() {
    for (rows, line, start, skipped, kept) in [
        ("k1,1\n#k2,2\n", 3, "#", "k1 1", "k1 1 #k2 2"),
        ("# k2,2\nk1,1\n", 2, "#", "k1 1", "# k2 2 k1 1"),
        ("k1,1\n#bad,2\n", 3, "#", "k1 1", "k1 1 #bad 2"),
        ("123455,1\n#123456,2\n", 3, "#", "123455 1", "123455 1 #123456 2"),
        (",mg\nk1,1\n", 2, ",mg", "k1 1", " mg k1 1"),
        (",-\nk1,1\n", 2, ",-", "k1 1", " - k1 1"),
        ("name,[s]\nk1,1\n", 2, "name", "k1 1", "name [s] k1 1"),
        ("TotalRNA,1\nTotal,1\n", 3, "Total", "TotalRNA 1", "TotalRNA 1 Total 1"),
        ("k1,1\n,1\n", 3, ",1", "k1 1", "k1 1  1"),
        ("k1,1\nMade by Jo,\n", 3, "Made by Jo", "k1 1", "k1 1 Made by Jo "),
    ] {
        let read = |rules: [&[&str]; 2]| read_for(&format!("id,n\n{rows}"), &CSV, &[], rules);
        let refusal = read([&[]; 2]);
        assert!(refusal.starts_with(&format!("t:{line}:1: this row could be")), "{refusal}");
        assert!(refusal.contains(&format!("skip_rows = [{start:?}]")), "{refusal}");
        assert_eq!(read([&[start], &[]]), format!("id n {skipped}"));
        assert_eq!(read([&[], &[start]]), format!("id n {kept}"));
    }
    let list = |rules| read_for("a\n#b\n# c\n", &Form::Lines, &[], rules);
    assert!(list([&[]; 2]).starts_with("t:2:1: this line could be commented out"));
    assert_eq!(list([&["#"], &["#b"]]), "line a #b");
}

#[test]
fn values_that_only_resemble_such_rows_get_their_tasks() {
    for (file, values) in [
        ("colour,n\n#ff0000,1\nred,2\n", "colour n #ff0000 1 red 2"),
        ("colour\n#fff\n#000000\n", "colour #fff #000000"),
        ("op,depth\nsum,auto\nmean,3\n", "op depth sum auto mean 3"),
        ("id,n\n\"#k2\",1\n\"Total\",2\n", "id n #k2 1 Total 2"),
        ("id,n\nk1,NA\nk2,3\n", "id n k1 NA k2 3"),
        ("id,n\nk1,#N/A\nk2,3\n", "id n k1 #N/A k2 3"),
        ("id,r2\nk1,x\nk2,\n", "id r2 k1 x k2 "),
    ] {
        assert_eq!(read(file, &CSV).join(" "), values);
    }
}

#[test]
fn a_wanted_column_is_found_in_any_case() {
    assert_eq!(read("ID,Kind\nk1,a\n", &Form::Csv(vec!["kind".into()])), ["kind", "a"]);
}

#[test]
fn a_list_in_another_encoding_is_refused_at_its_line() {
    let koi8 = b"hello\n\xf0\xd2\xc9\xd7\xc5\xd4\n";
    let error = read_values(koi8, "line", &Form::Lines, &Rules::default()).unwrap_err();
    let message = error.with_hint("t");
    assert!(message.starts_with("t:2:1:") && message.ends_with("save as UTF-8"), "{message}");
}

#[test]
fn a_table_among_sections_or_below_a_preamble_is_read_alone() {
    let read = |file: &str, form: &Form| read_for(file, form, &["sample"], [&[], &[]]);
    for padding in ["", ",,"] {
        let sheet = format!(
            "[Header]{padding}\nVersion,2\n\n[Data]{padding}\nSample,i,j\na,A,C\n\n[Cloud]{padding}\nVersion,1,\n"
        );
        assert_eq!(read(&sheet, &CSV), "Sample i j a A C");
    }
    assert!(
        read("sample,i\na,1\n[Cloud],\nb,2\n", &CSV)
            .contains("t:3:1: this row could begin another")
    );

    assert_eq!(
        read("Project,X\nOperator,Jo\n,\nsample,file\na,a.fq\n", &CSV),
        "sample file a a.fq"
    );
    let columns = Form::Csv(vec!["sample".into(), "file".into()]);
    assert_eq!(read("Project,X\nsample,file\na,a.fq\n", &columns), "sample file a a.fq");
}

#[test]
fn needed_quotes_and_longer_labels_do_not_hide_a_total_or_a_footnote() {
    for row in [
        "\"Note: b was redone, see log\",",
        "\"Total, all samples\",9",
        "\"#b, failed\",2",
        "Total reads,3",
        "a Total,3",
        "All,3",
        "Stdev,0.7",
    ] {
        refused(format!("name,n\na,1\nb,2\n{row}\n"), "t:4:1: this row could be");
    }
    for row in ["c,3", "Total RNA,5"] {
        assert_eq!(read(format!("name,n\na,1\nb,2\n{row}\n"), &CSV).len(), 8);
    }
}

#[test]
fn a_short_phrase_below_a_blank_row_is_in_doubt() {
    for blank in ["", ",,"] {
        refused(
            format!("id,x,y\na,1,2\n{blank}\nExported by,Jo,\n"),
            "t:4:1: this row could be a footnote",
        );
    }
    assert_eq!(read("id,x,y\na,1,2\nsample b,3,\n", &CSV).len(), 9);
}
