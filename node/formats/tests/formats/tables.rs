//! Lists of lines and CSV tables.

use smartgrid_formats::read_values;
use smartgrid_proto::Form;

const CSV: Form = Form::Csv(Vec::new());

/// The names, and then the cells.
fn read(file: impl AsRef<[u8]>, form: &Form) -> Vec<String> {
    let table = read_values(file.as_ref(), "line", form).unwrap().table;
    table.columns.iter().cloned().chain(table.cells.iter().map(str::to_owned)).collect()
}

#[track_caller]
fn refused(file: impl AsRef<[u8]>, expected: &str) {
    let found = read_values(file.as_ref(), "line", &CSV).unwrap_err().one_line("t");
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
    for file in as_saved(" a  b\n\"é\", $(c)\n# d\n") {
        assert_eq!(read(file, &Form::Lines), ["line", " a  b", "\"é\", $(c)", "# d"]);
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
    refused("Results\na;b\n1;2\n", "t:2:1: this row has a value in column 2, which has no name");
    refused("a,b\n1,2\n\n3\n", "t:4:1: this row has 1 of the table's 2 columns");
    refused("a,b\n1,\"2\n3,4\n", "t:2:1: a quote in this row is never closed");
    refused("a,b\n1,2\na,b\n", "t:3:1: this row repeats the names");
    refused("1,2\n3,4\n", "\"1\" cannot name a column");
    refused("a b,a-b\n1,2\n", "two columns are named `a_b`");
    refused("a,b\n", "lists no values");
    refused(b"PK\x03\x04", "a workbook");
}

#[test]
fn a_total_or_a_decimal_comma_is_passed_on_with_a_warning() {
    let listed = read_values(b"a,b\nx,1\nTotal,1\n", "", &CSV).unwrap();
    assert!(
        listed.warning.unwrap().one_line("t").starts_with("t:3:1: this row looks like a total")
    );
    let listed = read_values(b"a;b\n1;0,5\n", "", &CSV).unwrap();
    assert_eq!(listed.table.cells.at(1), "0,5");
    assert!(listed.warning.unwrap().one_line("t").starts_with("t:2:1: tasks get \"0,5\""));
}
