{{/*
Node's flags for the container's memory limit, or nothing without one. The heap gets 60% of it, since reviews wait
in buffers outside the heap. Left alone, Node takes a young generation that makes either each review dearer or an idle replica larger.
*/}}
{{- define "scopegate.heapFlags" -}}
{{- $limit := include "scopegate.text" (dig "limits" "memory" "" (.Values.resources | default dict)) -}}
{{- $unit := regexFind "[A-Za-z]*$" $limit -}}
{{- $bytes := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $mib := divf (mulf (trimSuffix $unit $limit | float64) (get $bytes $unit | default 0)) 1048576 -}}
{{- if ge $mib 1.0 -}}
--max-old-space-size={{ mulf $mib 0.6 | int }} --max-semi-space-size={{ divf $mib 128 | int | max 1 | min 16 }}
{{- end -}}
{{- end -}}
