//! What is read at all: hidden and collapsed content, and boxes that may be the site's own.

use super::assert_reads;

#[test]
fn what_a_click_shows_is_read_and_what_is_only_hidden_is_not() {
    assert_reads(&[
        (
            "<details><summary>Q</summary>A</details><p hidden=until-found>B<p hidden>no",
            "Q ¦ A ¦ B",
        ),
        ("<a data-bs-target=#a>Q</a><hr><div id=a style='display:none'>A</div>", "Q ¦ A"),
        (
            "<style>.panel{display:none}</style><button class=accordion>Q</button><div class=panel>A</div>",
            "Q ¦ A",
        ),
        ("<button>Why?</button><div hidden>A</div><button>Vote</button><p hidden>no", "Why? ¦ A"),
        (
            "<dl><dt>Q<dd style='display:none'>A</dl><div class=faq-answer hidden>B</div>",
            "Q ¦ A ¦ B",
        ),
        ("<p onclick=\"show('x')\">Q<p>A<p id=x hidden>B", "Q ¦ A ¦ B"),
        (
            "<div>Why? +</div><div hidden>A</div><div class=faq><h3>Dogs</h3><p hidden>B</p><p hidden>no</div>",
            "Why? + ¦ A ¦ Dogs ¦ B",
        ),
        (
            "<label><input type=checkbox checked hidden>a</label><input type=checkbox hidden>",
            "[x] a",
        ),
        ("<a aria-controls=s>a</a><p id=s role=status hidden>no", "a"),
        (
            "<style>.old{display:none}</style>a<p class=old>no<p class=old style='display:block'>b",
            "a ¦ b",
        ),
        (
            "<style>.wide{display:none} @media (min-width:9em){.wide{display:block}}</style><p class=wide>a",
            "a",
        ),
        (
            "<style>.step{display:none}</style><script></script>a<div class=step><h2>B</h2></div>",
            "a ¦ B",
        ),
        ("<div style='visibility:hidden'><h1>T</h1>a</div><p hidden>no", "a"),
        (
            "<style>.slide:not(.on){display:none}</style><p class='slide on'>a<p class=slide>b",
            "a ¦ b",
        ),
        ("<p aria-hidden=true>a</p><p style='mso-display:none'>b", "a ¦ b"),
    ]);
}

#[test]
fn each_tabs_label_stands_before_its_panel() {
    let expected = "Mac ¦ a ¦ Linux ¦ b";
    assert_reads(&[
        (
            "<nav role=tablist><button role=tab aria-controls=m>Mac</button><button role=tab aria-controls=l>Linux</button></nav><div id=m>a</div><div id=l hidden>b</div>",
            expected,
        ),
        (
            "<ul role=tablist><li role=tab>Mac<li role=tab>Linux</ul><div role=tabpanel>a</div><div role=tabpanel hidden>b</div>",
            expected,
        ),
        (
            "<div class=tabbed-set><input type=radio checked><input type=radio><div class=tabbed-labels><label>Mac</label><label>Linux</label></div><div class=tabbed-block>a</div><div class=tabbed-block>b</div></div>",
            expected,
        ),
        // With one panel, its place tells nothing.
        (
            "<div role=tablist><button role=tab>Mac</button><button role=tab>Linux</button></div><div role=tabpanel>b</div>",
            "Mac ¦ Linux ¦ b",
        ),
    ]);
}

#[test]
fn a_box_with_the_name_of_chrome_is_read_if_it_holds_content() {
    assert_reads(&[
        (
            "<ul class=menu><li>Soup 5<li>Tea 2</ul><ul class=menu><li><a href=/>Home</a><li>Us</ul>",
            "Soup 5 ¦ Tea 2",
        ),
        (
            "<p>a</p><div id=pagination>Pages hold 20 rows.</div><div class=pagination><a href=2>Next</a> 1</div>",
            "a ¦ Pages hold 20 rows.",
        ),
        (
            "<div class=header>Site</div><p>a</p><div><div class=header>Hours</div>b</div>",
            "a ¦ Hours ¦ b",
        ),
        (
            "<p class=noprint>Ask at the desk.</p><footer>Prices include tax.</footer><footer>© Us. All is ours.</footer>",
            "Ask at the desk. ¦ Prices include tax.",
        ),
        (
            "<div role=alert>Closed today</div><p>no</p><div class=nav><main>a</main></div>",
            "Closed today ¦ a",
        ),
        (
            "<div class=NAVHEADER>no</div><table class=nav><tr><td><a href=/>Up</a><th>The whole manual</table>a",
            "a",
        ),
        ("<main></main><p>a", "a"),
        (
            "<div><h1>T</h1>We open.</div><main>a</main><section>We close.</section><section>no</section>",
            "We open. ¦ a ¦ We close.",
        ),
        (
            "<main>a</main><dialog open>b</dialog><dialog>no</dialog><div role=dialog>We use cookies</div><div class=modal aria-hidden=true>no</div>",
            "a ¦ b",
        ),
        (
            "<div><span>sh</span><button>Copy</button></div><button aria-haspopup=true aria-expanded=false>no</button>",
            "sh",
        ),
    ]);
}

#[test]
fn streamed_content_takes_the_place_of_its_placeholder() {
    assert_reads(&[
        (
            "<main>a<!--$?--><template id=B:0></template><!--$--><p>no</p><!--/$-->no<!--/$-->d</main>\
            <div hidden id=S:0><p>b</p><template id=P:1></template></div><div hidden id=S:1><p>c</p></div>\
            <script>$RS('S:1','P:1');$RC(\"B:0\",\"S:0\")</script>",
            "a ¦ b ¦ c ¦ d",
        ),
        (
            "a<div hidden id=S:0><template id=B:0></template>no</div><script>$RC('B:0','S:0')</script>",
            "a",
        ),
        ("<x-card><template shadowrootmode=open><p>a</p></template></x-card>", "a"),
    ]);
}

#[test]
fn a_frame_shows_its_srcdoc_under_its_own_styles() {
    assert_reads(&[
        (
            "<p>a</p><iframe srcdoc='<style>p {display:none}</style><title>no</title><p>no</p>b &amp;amp; c'>no</iframe><p>d",
            "a ¦ b & c ¦ d",
        ),
        ("<iframe srcdoc='a<iframe srcdoc=\"<p>b\"></iframe>c'></iframe>", "a ¦ b ¦ c"),
        (
            "a<iframe hidden srcdoc=no></iframe><iframe width=0 srcdoc=no></iframe><iframe src=x>no</iframe>",
            "a",
        ),
    ]);
}
