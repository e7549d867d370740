// Only their names matter: JAX looks them up.
#define IN_PRECISION(p) \
  void magma_##p##geev() {} \
  void magma_##p##geqp3_gpu() {} \
  void magma_##p##geqp3_expert_gpu_work() {} \
  void magma_get_##p##geqp3_nb() {}

extern "C" {
IN_PRECISION(s)
IN_PRECISION(d)
IN_PRECISION(c)
IN_PRECISION(z)
}
