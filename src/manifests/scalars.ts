const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(?:|~|null|Null|NULL)$/;
const RADIX = /^([-+]?)(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+)$/;
const DECIMAL = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?$/;

/**
 * An unquoted scalar as kubectl reads it. That is YAML 1.1 without its dates and base-60 numbers,
 * which none of the `yaml` package's schemas matches.
 */
export function resolvePlain(text: string): string | number | boolean | null {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (!/^[-+.\d]/.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const [, sign, radix] = RADIX.exec(digits) ?? [];
  if (radix) return (sign === '-' ? -1 : 1) * Number(radix.replace(/^0(?=\d)/, '0o'));
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
