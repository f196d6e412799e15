# The costly check of the noisy-neighbour scenario, loaded beside the five.
package system

deny contains "[unique-names] variables must have distinct names" if {
	some container in pod.spec.containers
	some variable in container.env
	count([other | some other in container.env; other.name == variable.name]) != 1
}
