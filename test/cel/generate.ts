/** Expressions of each type. A hole such as `$int` stands for another; the first list has none. */
const GRAMMAR: Record<string, [leaves: string, forms: string]> = {
  bool: [
    'true ; false ; has(object.spec.n) ; has(object.spec.zz)',
    `$int $cmp $int ; $string $cmp $string ; $double $cmp $double ; $dyn $cmp $dyn ; $dyn $cmp $int ; $int < $double ;
     $uint $cmp $uint ; $time $cmp $time ; $span $cmp $span ; $ints == $ints ; $strings != $strings ; $opt == $opt ;
     $bool && $bool ; $bool || $bool ; $dyn || $bool ; !($bool) ; $bool == $bool ; ($bool ? $bool : $bool) ;
     $int in $ints ; $string in $strings ; $dyn in $dyn ; $string in $map ; has($dyn.a) ; $opt.hasValue() ;
     $ints.all(x, x $cmp $int) ; $dyn.exists(x, x == $dyn) ; $strings.exists_one(x, x $cmp $string) ;
     $map.all(k, v, v $cmp $int) ; $dyn.exists(i, v, v $cmp $dyn) ; $string.startsWith($string) ;
     $string.endsWith($string) ; $string.contains($string) ; $string.matches($regex) ; $ints.isSorted() ;
     sets.contains($ints, $ints) ; sets.intersects($strings, $dyn) ; sets.equivalent($ints, $ints) ;
     type($dyn) == type($dyn) ; $amount.isInteger() ; $amount == $amount ; $amount != $amount ; isQuantity($string) ; isIP($address) ;
     ip.isCanonical($address) ; ip($address).isGlobalUnicast() ; ip($address).isLinkLocalUnicast() ;
     cidr($address + '/' + string($int)).containsIP($address) ; isURL($link) ; isSemver($version) ;
     isSemver($version, true) ; format.$format().validate($text).hasValue()`,
  ],
  int: [
    '0 ; 1 ; 2 ; 3 ; -1 ; 8 ; 9007199254740993 ; 9223372036854775807 ; -9223372036854775808 ; variables.ok',
    `($int + $int) ; $int - $int ; $int * $int ; $int / $int ; $int % $int ; -($int) ; size($string) ; size($dyn) ;
     size($strings) ; int($double) ; int($dyn) ; int($uint) ; int($time) ; $ints[$int] ; $ints.sum() ; $ints.min() ;
     $ints.max() ; $ints.indexOf($int) ; $string.indexOf($string) ; $string.indexOf($string, $int) ;
     $string.lastIndexOf($string) ; $string.lastIndexOf($string, $int) ; $map[$string] ; $span.getMinutes() ;
     $span.getMilliseconds() ; $time.$getter() ; $time.$getter($zone) ; $amount.compareTo($amount) ;
     $amount.asInteger() ; sign($amount) ; semver($version, true).compareTo(semver($version, true))`,
  ],
  uint: [
    '0u ; 1u ; 7u ; 18446744073709551615u',
    '($uint + $uint) ; $uint - $uint ; $uint / $uint ; uint($int) ; uint($double)',
  ],
  double: [
    "0.0 ; 1.0 ; 2.5 ; -1.5 ; .125 ; 1234567.5 ; 1e-7 ; 1e19 ; double('NaN') ; double('-inf')",
    '($double + $double) ; $double * $double ; $double / $double ; double($int) ; double($dyn) ; $amount.asApproximateFloat()',
  ],
  string: [
    "'' ; 'a' ; 'b' ; 'a,b,a' ; ' Ab ' ; 'é😀a' ; '12' ; '-0.5' ; '\\uffff' ; 'x\\n\"' ; request.name",
    `($string + $string) ; string($int) ; string($double) ; string($dyn) ; string($time) ; string($span) ;
     $string.charAt($int) ; $string.substring($int) ; $string.substring($int, $int) ; $string.trim() ;
     $string.upperAscii() ; $string.replace($string, $string) ; $string.replace($string, $string, $int) ;
     $strings.join($string) ; $string.find($regex) ; strings.quote($string) ; '%s'.format([$dyn]) ;
     '%s|%x'.format([$strings, $int]) ; '%.2f'.format([$double]) ; '%s'.format([[$double, $span]]) ;
     string(ip($address)) ; url($link).getHost() ; url($link).getHostname() ; url($link).getEscapedPath() ;
     url($link).getPort() ; '%s'.format([url($link).getQuery()])`,
  ],
  ints: [
    '[1].filter(x, false) ; [1] ; [3, 1, 2] ; [1, 1, 2]',
    `[$int, $int] ; ($ints + $ints) ; $ints.filter(x, x $cmp $int) ; $ints.map(x, x * $int) ;
     $ints.transformList(i, v, $bool, i + v) ; $strings.map(s, size(s)) ; [?$ints[?$int]]`,
  ],
  strings: [
    "[''] ; ['a', 'b'] ; request.userInfo.groups",
    '[$string, $string] ; $string.split($string) ; $string.split($string, $int) ; $string.findAll($regex) ; $string.findAll($regex, $int)',
  ],
  map: [
    "{} ; {'a': 1, 'b': 2}",
    '{$string: $int} ; $map.transformMap(k, v, v + $int) ; {?$string: $ints.first()}',
  ],
  dyn: [
    `object.spec.n ; object.spec.f ; object.spec.s ; object.spec.nul ; object.spec.e ; object.spec.mix ; object.spec.m ;
     object.spec.cs ; object.spec.zz ; oldObject ; variables.bad ; dyn(true)`,
    'dyn($int) ; dyn($string) ; dyn($ints) ; dyn($double) ; dyn($uint) ; $dyn[$int] ; $dyn.a ; ($dyn + $dyn) ; $opt.orValue($dyn) ; $opt.value()',
  ],
  opt: [
    'object.spec.?n ; object.spec.?zz ; object.?spec.m ; optional.none()',
    '$dyn.?a ; $dyn[?$int] ; $dyn[?$string] ; $opt.a ; $opt.or($opt) ; optional.ofNonZeroValue($dyn) ; $opt.optMap(x, x + $dyn)',
  ],
  time: [
    "timestamp('2024-02-29T23:59:59.5Z') ; timestamp('1969-12-31T01:00:00.25-08:00') ; timestamp(0)",
    '($time + $span) ; ($time - $span) ; timestamp($int)',
  ],
  span: [
    "duration('0') ; duration('1h30m') ; duration('-1.5s') ; duration('7ns')",
    '($span + $span) ; ($time - $time)',
  ],
  amount: [
    "quantity('1') ; quantity('1Gi')",
    "quantity('$digits$suffix') ; $amount.add($amount) ; $amount.sub($int)",
  ],
  digits: [
    '0 ; 1 ; -1 ; +12 ; 1.5 ; .5 ; 1. ; 0.0 ; 1000 ; 007 ; 9999999999999999999 ; 0.0000000001 ; - ; .',
    '',
  ],
  suffix: [' ; m ; k ; Ki ; Gi ; Ti ; Pi ; Ei ; E ; n ; e3 ; E-2 ; K', ''],
  address: ["'10.0.0.1' ; '::1'", "'$host'"],
  host: [
    `127.0.0.1 ; 169.254.0.9 ; 224.0.0.1 ; 255.255.255.255 ; 01.2.3.4 ; 1.2.3 ; :: ; fe80::1 ; ff02::1 ; 2001:DB8::1 ;
     1:0:0:2:0:0:0:3 ; 1:0:2:3:4:5:6:7 ; ::ffff:1.2.3.4 ; ::1.2.3.4 ; 1::2::3 ; fe80::1%eth0 ; 1:2:3:4:5:6:7::`,
    '',
  ],
  link: ["'/a'", "'$origin$path' ; '$origin$path$path'"],
  origin: [
    ' ; https://a.test ; HTTP://u:p@A.test:80 ; x://[::1]:8 ; x://[$host] ; x://a:b ; //h ; mailto:a ; x://a b ; x://é',
    '',
  ],
  path: [' ; / ; /a b ; /a%2Fb ; /%zz ; /é ; ?a=1&a=2+3&b ; ?%=1 ; #f ; /../*', ''],
  version: ["'1.2.3'", "'$core$tag'"],
  core: ['1.2.3 ; 1.10.0 ; v1.2 ; 1 ; 01.02.03 ; 1.0.0 ; 1..2 ; 1.2.3.4', ''],
  tag: [' ; -rc.1 ; -rc.01 ; -rc ; -1 ; +b ; -', ''],
  text: [
    `'' ; 'a' ; 'A' ; 'a-' ; 'a.b' ; '1a' ; '_-' ; 'a/b' ; '/a' ; 'a/b/c' ; 'YQ==' ; 'YQ=' ; '2024-02-30' ; '2024-02-29' ;
     '2024-02-29T10:00:00Z' ; '123e4567-e89b-12d3-a456-426614174000'`,
    '',
  ],
  format: [
    `dns1123Label ; dns1123Subdomain ; dns1035Label ; qualifiedName ; dns1123LabelPrefix ; dns1123SubdomainPrefix ;
     dns1035LabelPrefix ; labelValue ; uri ; uuid ; byte ; date ; datetime`,
    '',
  ],
  getter: [
    'getFullYear ; getMonth ; getDayOfYear ; getDayOfMonth ; getDate ; getDayOfWeek ; getHours ; getMinutes ; getSeconds ; getMilliseconds',
    '',
  ],
  zone: ["'UTC' ; '-08:30' ; '+05:45' ; 'Nowhere/City'", ''],
  regex: ["'' ; 'a*' ; '^.$' ; '[[:alpha:]]+' ; '(?i)A|,' ; r'\\b' ; r'\\d+' ; '.'", ''],
  cmp: ['== ; == ; != ; < ; <= ; > ; >=', ''],
};

/** Shown as text, these let a comparison pin down a whole value. */
const PRINTABLE = ['int', 'double', 'string', 'string', 'ints', 'strings', 'dyn'];

/** The same seed gives the same choices. */
export function seeded(seed: number, grammar = GRAMMAR) {
  let state = seed >>> 0;
  const random = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const pick = <T>(choices: T[]) => choices[Math.floor(random() * choices.length)]!;

  function expand(type: string, depth: number): string {
    const [leaves, forms] = grammar[type]!;
    const choices = forms && depth > 0 && random() < 0.85 ? forms : leaves;
    const form = pick(choices.split(';')).trim();
    return form.replace(/\$([a-z]+)/g, (_, hole) => expand(hole, depth - 1));
  }

  return { random, pick, expand };
}

/** `valueOf` says what Scopegate makes of a string expression. */
export function generate(seed: number, count: number, valueOf: (expression: string) => string | undefined) {
  const { pick, expand } = seeded(seed);
  return Array.from({ length: count }, (_, i) => {
    const depth = pick([1, 2, 2, 3]);
    if (i % 2 === 0) return expand('bool', depth);
    const shown = `'%s'.format([${expand(pick(PRINTABLE), depth)}])`;
    return `${shown} == ${JSON.stringify(valueOf(shown) ?? '')}`;
  });
}
