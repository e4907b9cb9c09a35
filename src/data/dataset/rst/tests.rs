use std::fs;

use super::*;
use crate::data::dataset::Location;
use crate::document::discourse::{DiscourseTree, Relation};
use crate::support::table;
use crate::testing::real_data;

fn load(folder: &Path) -> Result<Data> {
    Rst {}.load(&DataFiles::gather(&[Location(folder.display().to_string())])?, &Catalog::default())
}

fn load_files(files: &[(&str, &str)]) -> Result<Data> {
    let folder = tempfile::tempdir()?;
    for (name, text) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap())?;
        fs::write(folder.path().join(name), text)?;
    }
    load(folder.path())
}

const DIS: &str = "( Root (span 1 3)
  ( Satellite (leaf 1) (rel2par organization-heading) (text _!Fees ( 2020 )_!) )
  ( Nucleus (span 2 3) (rel2par span)
    ( Nucleus (leaf 2) (rel2par span) (text _!You do n't pay ,_!) )
    ( Satellite (leaf 3) (rel2par contingency-condition) (text _!if it 's late ._!) ) ) )";

#[test]
fn the_repository_and_the_folders_give_the_same_sentences() {
    let rsd =
        "1\tx\t_\t_\t_\tlen=4|sid=1\t2\n2\tx\t_\t_\t_\tsid=2|a=b\t0\n3\tx\t_\t_\t_\tsid=2\t2\n";
    let repository = load_files(&[
        ("splits.md", "# Splits\n\n## dev\n\n  * a\n  * blank\n\n## test2\n\n  * other\n"),
        ("rst/lisp_binary/a.dis", DIS),
        ("rst/lisp_nary/a.dis", DIS),
        ("rst/lisp_binary/other.dis", DIS),
        ("rst/lisp_binary/blank.dis", "( Root (leaf 1) (text _!___ __ _!) )"),
        ("rst/dependencies/a.rsd", rsd),
    ])
    .unwrap();
    assert_eq!(
        repository.notes,
        ["left out 1 document without text", "left out 1 document in no split"]
    );
    let folders = load_files(&[
        ("Dev/a.dis", DIS),
        ("sentences.tsv", "Document;First EDU;Last EDU\r\na;2;3\r\n\r\na;1;1"),
    ]);
    for data in [repository, folders.unwrap()] {
        let example = data.splits[&Split::Dev].iter().exactly_one().unwrap();
        assert_eq!(
            example.document.outline(),
            "[article-title]\n  [p] Fees (2020)\n  [p] You don't pay, if it's late.\n"
        );
        let tree: DiscourseTree = example.references[0].detail(TREE).unwrap();
        assert_eq!(
            tree.joins().iter().map(|join| join.relation).collect_vec(),
            [Relation::TextualOrganization]
        );
    }
}

#[test]
fn sentences_that_are_missing_or_overlap_are_named() {
    let header = "document\tfirst_edu\tlast_edu\n";
    for (rows, expected) in [
        ("b\t1\t3", "the sentences of `a` are in neither"),
        ("a\t1\t2\na\t2\t3", "do not cover its 3 EDUs"),
        ("a\t0\t3", "sentences.tsv:2: `first_edu` is `0`"),
    ] {
        let error =
            load_files(&[("train/a.dis", DIS), ("sentences.tsv", &format!("{header}{rows}"))])
                .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs real data"]
fn gum_has_its_stated_sentences_and_classes() {
    let folder = real_data().join("rst");
    let sizes = load(&folder).unwrap().splits.into_values().map(|examples| {
        let leaves = |example: &Example| {
            example.references[0].detail::<DiscourseTree>(TREE).unwrap().leaves()
        };
        (examples.len(), examples.iter().map(leaves).sum::<usize>())
    });
    assert_eq!(sizes.collect_vec(), [(84, 3707), (12, 438), (12, 491)]);
    let classes = files::read_text(&folder.join("rstdt-classes.txt")).unwrap();
    assert!(classes.lines().map(Relation::named).eq(Relation::ALL.map(Some)));
    for row in
        table::read(&folder.join("gum-to-rstdt.tsv"), ["gum_relation", "rstdt_class"]).unwrap()
    {
        let [gum, class] = row.cells.unwrap().map(|cell| Relation::named(&cell.text).unwrap());
        assert_eq!(gum, class, "{}", row.place);
    }
}
