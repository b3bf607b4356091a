/* A dgemm with a bad lda, for R's .C and as an Octave MEX file. */
void dgemm_();

void bad_call(void) {
    int n = 2, lda = 1;
    double one = 1, values[4] = {0};
    dgemm_("N", "N", &n, &n, &n, &one, values, &lda, values, &n, &one, values, &n, 1L, 1L);
}

void mexFunction(void) { bad_call(); }
