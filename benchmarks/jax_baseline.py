"""Q-learning in JAX at its best on one thread: `scan` over steps, mapped over many seeds.

Pin the process to one core first, or JAX hands each step between threads and takes three times as
long. Unrolling the scan does not help.
"""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def many_q_learners(successors, cumulative, rewards, n_seeds, steps, alpha, gamma, epsilon):
    """A compiled function that trains `n_seeds` new tables, and returns them."""
    successors, cumulative, rewards = map(jnp.asarray, (successors, cumulative, rewards))

    def step(carried, uniforms):
        q, state = carried
        at_random = (uniforms[0] / epsilon * q.shape[1]).astype(jnp.int32)
        action = jnp.where(uniforms[0] < epsilon, at_random, q[state].argmax().astype(jnp.int32))
        following = successors[state, action, (cumulative[state, action] < uniforms[1]).sum()]
        error = rewards[state, action] + gamma * q[following].max() - q[state, action]
        return (q.at[state, action].add(alpha * error), following), None

    def train(key):
        uniforms = jax.random.uniform(key, (steps, 2), jnp.float32)
        return jax.lax.scan(step, (jnp.zeros_like(rewards), jnp.int32(0)), uniforms)[0][0]

    compiled, keys = jax.jit(jax.vmap(train)), jax.random.split(jax.random.key(0), n_seeds)
    return lambda: compiled(keys).block_until_ready()
