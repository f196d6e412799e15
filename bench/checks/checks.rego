# The five checks in Rego. `POST /` evaluates system.main, with the review as its input.
package system

pod := input.request.object

containers := array.concat(pod.spec.containers, object.get(pod.spec, "initContainers", []))

host_access if pod.spec.hostNetwork

host_access if pod.spec.hostPID

host_access if pod.spec.hostIPC

host_access if pod.spec.volumes[_].hostPath

floating(image) if endswith(image, ":latest")

floating(image) if not regex.match(`:[^/]+$`, image)

labelled if pod.metadata.labels["app.kubernetes.io/name"] != ""

deny contains "[no-privileged] privileged containers are not allowed" if containers[_].securityContext.privileged

deny contains "[no-host-access] the namespaces and files of the node are not allowed" if host_access

deny contains "[allowed-registries] images must come from an allowed registry" if {
	image := containers[_].image
	not strings.any_prefix_match(image, ["registry.example.com/", "mirror.example.com/"])
}

deny contains "[pinned-images] images must be pinned to a version" if floating(containers[_].image)

deny contains "[required-label] the label app.kubernetes.io/name is required" if not labelled

response := {"uid": input.request.uid, "allowed": true} if {
	count(deny) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"code": 403, "message": concat("\n", deny)}}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
