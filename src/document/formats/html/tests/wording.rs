//! What a line says: struck, raised and lowered text, formulas, icons, controls and code.

use super::{assert_reads, nodes};

#[test]
fn struck_text_is_left_out_however_it_is_struck() {
    assert_reads(&[
        ("a <strike>no</strike> <s>no</s> <del style='text-decoration:none'>no</del> b", "a b"),
        ("a <span style='TEXT-DECORATION: underline line-through red'>no</span> b", "a b"),
        (
            "<style><![CDATA[ p b:first-child {text-decoration: line-through} ]]></style><p><b>no</b> <b>a</b>",
            "a",
        ),
        ("a <i class=line-through>no</i> <i role=deletion>no</i> n\u{336}o\u{336} b", "a b"),
        (
            "<style><!-- /* } */ p > .c1, u {text-decoration-line: line-through} --></style><p>a <b class=c1>no</b><u>no</u></p><b class=c1>b</b>",
            "a ¦ b",
        ),
        (
            "<style>#k {text-decoration: none} .x {text-decoration: line-through}</style><p class=x>no<p class=x id=k>a",
            "a",
        ),
        (
            "<style>.x {text-decoration: line-through !important}</style>a<p class=x style='text-decoration: none'>no",
            "a",
        ),
        (
            "<style>p:hover, .x::after {text-decoration: line-through} @media print {p {text-decoration: line-through}}</style><p class=x>a",
            "a",
        ),
        (
            "<style>@media screen {.x {text-decoration: line-through}} s {text-decoration: none}</style><s>a</s><p class=x>no",
            "a",
        ),
        (
            "<table><tr><td>a<td style='text-decoration:line-through'>no<td>b<tr class=line-through><td>no<td>no</table>",
            "a |  | b",
        ),
    ]);
}

#[test]
fn raised_and_lowered_text_stays_apart_from_its_base() {
    assert_reads(&[
        ("<style>.c3{vertical-align:super}</style><span>10</span><span class=c3>6</span>", "10^6"),
        ("10<font style='position:relative;top:-3.5pt;vertical-align:baseline'>6</font>", "10^6"),
        ("10<span style='font-size:70%;vertical-align:top'>6</span>", "10^6"),
        ("10<span style='vertical-align:.4em'>6</span>", "10^6"),
        ("10<span style='position:relative;top:-1px;vertical-align:top'>6</span>", "106"),
        (
            "10<b><sup>−</sup></b><i><sup>3</sup></i> g, 2<sup>2<sup>n</sup></sup>",
            "10^−3 g, 2^(2^n)",
        ),
        ("10<sup>3 </sup>g, 10<sup>3</sup>5, x<sup>n</sup>y", "10^3 g, 10^3 5, x^n y"),
        (
            "101<sub>2</sub>, C<sub>max</sub>, CO<sub>2</sub>, log<sub>2</sub>8",
            "101_2, C_max, CO2, log2 8",
        ),
        ("7<span style='vertical-align:sub'>10</span>", "7_10"),
        ("1<sup>1</sup>/<sub>2</sub> cups", "1 1/2 cups"),
        ("10<sup><a href=#n>3</a></sup> g in 1998<sup><a href=#fn2>2</a></sup>", "10^3 g in 1998"),
        ("<pre>10<sup>6</sup></pre>", "10^6"),
        ("<sup><p>Small print</p></sup>", "Small print"),
    ]);
}

#[test]
fn every_rendering_of_a_formula_is_read_once() {
    assert_reads(&[
        (
            "a <span class=MathJax_Preview>x2</span><span id=MathJax-Element-1-Frame>x2</span><script type='math/tex'>x^2</script>.",
            "a $x^2$.",
        ),
        ("<p><script type='math/tex; mode=display'>% <![CDATA[\na<b %]]></script>", "$$a<b$$"),
        (
            "<p><script type=math/mml><math><msup><mn>10</mn><mn>6</mn></msup></math></script>",
            "10^6",
        ),
        (
            "<span class=katex><span><math><mi>x</mi></math></span><span aria-hidden=true>x</span></span>",
            "x",
        ),
        ("<math><mn>1</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1 1/2"),
        (
            "<math><mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts></math>",
            "^14 C",
        ),
        (
            "<math><mfenced open=[ close=) separators=;><mn>0</mn><mn>1</mn></mfenced></math>",
            "[0; 1)",
        ),
        ("<div class=math><p><img alt='e = mc^2' src=a.png></div>", "e = mc^2"),
    ]);
}

#[test]
fn icons_and_controls_are_read_as_what_they_show() {
    assert_reads(&[
        ("<p>Press <img alt=Power> twice <img alt='A hand' width=400>.", "Press Power twice ."),
        (
            "<p><img alt=avatar> <span title=ctx_ver></span>Ann <span class=icon title=agrees></span>",
            "Ann agrees",
        ),
        ("<p><img alt=Peru> <a href=/>Peru</a><p><img alt=Badge>", "Peru"),
        (
            "<table><tr><td><svg><title>Yes</title></svg><td><i class='fa fa-times'></i><td><i class=fa-check title=Paid></i><td><span aria-hidden=true>✓</span></table>",
            "Yes | ✗ | Paid | ✓",
        ),
        (
            "<ul><li><svg></svg><span class=sr-only>Not included:</span>Sauna</ul>",
            "Not included: Sauna",
        ),
        (
            "<p><a href=/>Map<svg></svg><span class=sr-only>(new window)</span></a> <i class=material-icons>home</i>",
            "Map",
        ),
        ("<svg><text>Inlet</text><text>Valve</text></svg>", "Inlet Valve"),
        (
            "<p><input type=radio>Yes <input type=RADIO checked>No <span role=checkbox aria-checked=true></span>Sent",
            "[ ] Yes [x] No [x] Sent",
        ),
        (
            "<p>Wait<input value=14 placeholder=no><select><option>days<option selected>weeks</select><input type=password value=no><input type=hidden value=no>",
            "Wait 14 weeks",
        ),
        (
            "<select multiple><option>a<option selected>b</select><textarea>Dear all</textarea>",
            "[ ] a [x] b ¦ Dear all",
        ),
        (
            "<p>Press <input type=submit value=Send> now</p><input type=submit value=no>",
            "Press Send now",
        ),
    ]);
}

#[test]
fn words_are_parted_and_joined_as_on_the_page() {
    assert_reads(&[
        ("<div style='display:flex'><span>2</span><span>300</span></div>", "2 300"),
        ("<b style='display:block'>a</b>b <div style='display:inline'>c</div> d", "a ¦ b c d"),
        (
            "1.<span style='padding-left:14pt'>2 eggs</span>, <code style='padding:0 1em'>x</code>.",
            "1. 2 eggs , x.",
        ),
        ("<span style='font-size:3em;padding-right:9px'>T</span>he end", "The end"),
        ("a<div style='display:inline-block'></div>.", "a."),
        ("<p style='white-space:pre-wrap'>a\nb\n\nc", "a\nb ¦ c"),
        (
            "<p>at <st1:address>1 High St</st1:address><o:p></o:p> in <q>town</q>",
            "at 1 High St in “town”",
        ),
        ("5 <span style='font-family:Symbol'>m</span>g <font face=Wingdings>þ</font>", "5 μg ☑"),
        (
            "保修 \n <b>两年</b>，\nUSB 和\nSD，电 池<p>한국\n말",
            "保修两年，USB 和 SD，电 池 ¦ 한국 말",
        ),
        ("<ruby>漢<rt>かん</rt>字<rt>じ</rt></ruby>", "漢字"),
    ]);
}

#[test]
fn highlighted_code_keeps_its_lines_and_loses_their_numbers() {
    for html in [
        "<pre><div>a</div>\n<div>  b</div></pre>",
        "<pre><span class=line>a</span><span class=line>  b</span></pre>",
        "<pre class=chroma><span class=line><span class=ln>1</span>a\n</span><span class=line><span class=ln>2</span>  b</span></pre>",
        "<table><tr><td class=rouge-gutter><pre>1\n2</pre><td><pre>a\n  b</pre></table>",
        "<table class=highlight>\n<tr>\n<td class=blob-num>1</td>\n<td>a</td>\n</tr>\n<tr><td class=blob-num>2<td>  b</table>",
        "<div class=syntaxhighlighter><table><tr><td class=gutter>1<td class=code><div><div>a</div><div>&nbsp;&nbsp;b</div></div></table></div>",
        "<div class=cm-content><div>a</div><div>  b</div></div>",
        "<style>.src {white-space: pre}</style><div class=src><div>a</div><div>  b</div></div>",
        "<code class=language-sh>a\n  b</code>",
        "<xmp>a\n  b</xmp>",
    ] {
        assert_eq!(nodes(html), ["code: a\n  b"], "{html}");
    }
}

#[test]
fn confluences_macros_show_their_bodies_and_titles() {
    assert_reads(&[
        (
            "<ac:structured-macro ac:name='code'><ac:parameter ac:name='title'>Run</ac:parameter><ac:plain-text-body><![CDATA[a > b &amp; <c/>]]></ac:plain-text-body></ac:structured-macro>",
            "Run ¦ a > b &amp; <c/>",
        ),
        (
            "<p>See <ac:link><ri:page ri:content-title='no'/><ac:plain-text-link-body><![CDATA[this]]></ac:plain-text-link-body></ac:link> by <time datetime='2030-01-02'/>.</p>",
            "See this by 2030-01-02.",
        ),
        (
            "<ac:task-list><ac:task><ac:task-id>7</ac:task-id><ac:task-status>complete</ac:task-status><ac:task-body>Pay</ac:task-body></ac:task></ac:task-list>",
            "[x] Pay",
        ),
    ]);
}
