{{- if .Values.alerts.enabled -}}
{{- /* A ServiceMonitor's job is the name of its Service. */ -}}
{{- $ours := printf "namespace=%q, job=%q" .Release.Namespace (include "scopegate.service" .) -}}
{{- $by := "by (namespace, job)" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "scopegate.metadata" (dict "root" . "labels" .Values.alerts.labels) }}
spec:
  groups:
    - name: scopegate
      rules:
        - alert: ScopegateDown
          expr: max {{ $by }} (scopegate_ready{ {{- $ours -}} }) == 0 or absent(scopegate_ready{ {{- $ours -}} })
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: No replica is ready, so writes in managed namespaces are left to the failure policy.
        - alert: ScopegateReplicasMissing
          expr: sum {{ $by }} (scopegate_ready{ {{- $ours -}} }) < {{ int .Values.replicas }}
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Fewer replicas are ready than were asked for.
        - alert: ScopegateNotRegistered
          expr: max {{ $by }} (scopegate_registration_missing{ {{- $ours -}} }) == 1
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: A webhook configuration is missing, so its rules are not enforced. A helm upgrade restores it.
        - alert: ScopegateNoLeader
          expr: max {{ $by }} (scopegate_leader{ {{- $ours -}} }) == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Nobody holds the Lease, so tenants, registration and certificate renewal wait.
        - alert: ScopegateProblem
          expr: max by (namespace, job, part) (scopegate_problems{ {{- $ours -}} }) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Something is wrong with the {{ "{{ $labels.part }}" }}. "scopegate status" says what.
        - alert: ScopegateWatchStale
          expr: scopegate_watch_stale{ {{- $ours -}} } == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A replica's namespace watch is stale, so it reads namespaces live.
        - alert: ScopegateLiveReadsFailing
          expr: sum {{ $by }} (rate(scopegate_live_read_fallbacks_total{ {{- $ours -}} }[5m])) > 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: Live reads of namespaces fail, so a fresh label can be missed.
        - alert: ScopegateReviewsFailing
          expr: >-
            sum {{ $by }} (rate(scopegate_reviews_total{ {{- $ours }}, outcome=~"error|shed|unavailable"}[5m]))
            / sum {{ $by }} (rate(scopegate_reviews_total{ {{- $ours -}} }[5m])) > 0.01
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: Over 1% of reviews get no verdict.
        - alert: ScopegateReviewsSlow
          expr: >-
            histogram_quantile(0.99, sum by (namespace, job, le)
            (rate(scopegate_review_duration_seconds_bucket{ {{- $ours -}} }[5m]))) > 0.5
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: Over 1% of reviews take more than half a second.
        - alert: ScopegateRuleFailing
          expr: sum by (namespace, job, rule) (rate(scopegate_rule_failures_total{ {{- $ours -}} }[5m])) > 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The rule {{ "{{ $labels.rule }}" }} throws or overruns.
        - alert: ScopegateCertificateExpiring
          {{- /* A short-lived certificate is always within a week of its end. */}}
          expr: min {{ $by }} (scopegate_certificate_expiry_timestamp_seconds{ {{- $ours -}} }) - time() < {{ mulf .Values.tls.certificateDays 8640 | int | min 604800 }}
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: The serving certificate is about to expire, and has not been renewed.
        {{- if .Values.tenants.enabled }}
        - alert: ScopegateTenantsFailed
          expr: max {{ $by }} (scopegate_tenants{ {{- $ours }}, phase="Failed"}) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: Onboarding keeps failing for some tenants. "scopegate explain" gives the cause.
        {{- end }}
        {{- if include "scopegate.text" .Values.license.product }}
        - alert: ScopegateUnlicensed
          expr: max {{ $by }} (scopegate_license_valid{ {{- $ours -}} }) == 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: No valid licence is in scope.
        - alert: ScopegateLicenseExpiring
          expr: max {{ $by }} (scopegate_license_expiry_timestamp_seconds{ {{- $ours -}} }) - time() < 14 * 86400
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: The licence ends within 14 days, or has ended.
        {{- end }}
{{- end }}
