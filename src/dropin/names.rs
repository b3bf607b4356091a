//! Every function that Debian's reference, OpenBLAS and BLIS builds of `libblas.so.3` export, and `sbgemm`.
//!
//! Newer BLIS also has LAPACK's complex `rot`, `symv` and `syr`. They are left out, or they would hide LAPACK's own.

#[path = "../routine/table.rs"]
mod table;

/// Level 3 in its two standard spellings. LAPACK has a library of its own.
macro_rules! forward_level_3 {
    (
        blas { $($_kind:ident $name:literal $_upper:literal [$($elem:ident)+] $_family:ident $_flops:literal gate $_gate:tt $_arguments:tt)+ }
        lapack $_lapack_routines:tt
        adapted $_adapted:tt
        timed $_timed:tt
    ) => {$($(
        forward!(@one concat!(table::type_letter!($elem), $name, "_"));
        forward!(@one concat!("cblas_", table::type_letter!($elem), $name));
    )+)+};
}
table::routines!(forward_level_3);

forward! {
    __xerbla caxpby_ caxpy_ caxpyc_ ccopy_ cdotc_ cdotcsub_ cdotu_ cdotusub_ cgbmv_ cgeadd_ cgemm3m_ cgemm_batch_
    cgemmt_ cgemv_ cgerc_ cgeru_ chbmv_ chemv_ cher2_ cher_ chpmv_ chpr2_ chpr_ cimatcopy_ comatcopy_ crotg_ csbmv_
    cscal_ cspr2_ csrot_ csscal_ cswap_ csyr2_ ctbmv_ ctbsv_ ctpmv_ ctpsv_ ctrmv_ ctrsv_ damax_ damin_ dasum_
    dasumsub_ daxpby_ daxpy_ dcabs1_ dcabs1sub_ dcopy_ ddot_ ddotsub_ dgbmv_ dgeadd_ dgemm_batch_ dgemmt_ dgemv_ dger_
    dimatcopy_ dmax_ dmin_ dnrm2_ dnrm2sub_ domatcopy_ drot_ drotg_ drotm_ drotmg_ dsbmv_ dscal_ dsdot_ dsdotsub_
    dspmv_ dspr2_ dspr_ dsum_ dswap_ dsymv_ dsyr2_ dsyr_ dtbmv_ dtbsv_ dtpmv_ dtpsv_ dtrmv_ dtrsv_ dzamax_ dzamin_
    dzasum_ dzasumsub_ dznrm2_ dznrm2sub_ dzsum_ icamax_ icamaxsub_ icamin_ idamax_ idamaxsub_ idamin_ idmax_ idmin_
    isamax_ isamaxsub_ isamin_ ismax_ ismin_ izamax_ izamaxsub_ izamin_ lsame_ samax_ samin_ sasum_ sasumsub_ saxpby_
    saxpy_ sbgemm_ scabs1_ scabs1sub_ scamax_ scamin_ scasum_ scasumsub_ scnrm2_ scnrm2sub_ scopy_ scsum_ sdot_
    sdotsub_ sdsdot_ sdsdotsub_ sgbmv_ sgeadd_ sgemm_batch_ sgemmt_ sgemv_ sger_ simatcopy_ smax_ smin_ snrm2_
    snrm2sub_ somatcopy_ srot_ srotg_ srotm_ srotmg_ ssbmv_ sscal_ sspmv_ sspr2_ sspr_ ssum_ sswap_ ssymv_ ssyr2_
    ssyr_ stbmv_ stbsv_ stpmv_ stpsv_ strmv_ strsv_ xerbla_ xerbla_array_ zaxpby_ zaxpy_ zaxpyc_ zcopy_ zdotc_
    zdotcsub_ zdotu_ zdotusub_ zdrot_ zdscal_ zgbmv_ zgeadd_ zgemm3m_ zgemm_batch_ zgemmt_ zgemv_ zgerc_ zgeru_ zhbmv_
    zhemv_ zher2_ zher_ zhpmv_ zhpr2_ zhpr_ zimatcopy_ zomatcopy_ zrotg_ zsbmv_ zscal_ zspr2_ zswap_ zsyr2_ ztbmv_
    ztbsv_ ztpmv_ ztpsv_ ztrmv_ ztrsv_

    cblas_caxpby cblas_caxpy cblas_ccopy cblas_cdotc cblas_cdotc_sub cblas_cdotu cblas_cdotu_sub cblas_cgbmv
    cblas_cgeadd cblas_cgemm3m cblas_cgemm_batch cblas_cgemmt cblas_cgemv cblas_cgerc cblas_cgeru cblas_chbmv
    cblas_chemv cblas_cher cblas_cher2 cblas_chpmv cblas_chpr cblas_chpr2 cblas_cimatcopy cblas_comatcopy cblas_crotg
    cblas_cscal cblas_csrot cblas_csscal cblas_cswap cblas_ctbmv cblas_ctbsv cblas_ctpmv cblas_ctpsv cblas_ctrmv
    cblas_ctrsv cblas_dasum cblas_daxpby cblas_daxpy cblas_dcabs1 cblas_dcopy cblas_ddot cblas_dgbmv cblas_dgeadd
    cblas_dgemm_batch cblas_dgemmt cblas_dgemv cblas_dger cblas_dimatcopy cblas_dnrm2 cblas_domatcopy cblas_drot
    cblas_drotg cblas_drotm cblas_drotmg cblas_dsbmv cblas_dscal cblas_dsdot cblas_dspmv cblas_dspr cblas_dspr2
    cblas_dsum cblas_dswap cblas_dsymv cblas_dsyr cblas_dsyr2 cblas_dtbmv cblas_dtbsv cblas_dtpmv cblas_dtpsv
    cblas_dtrmv cblas_dtrsv cblas_dzasum cblas_dznrm2 cblas_dzsum cblas_icamax cblas_icamin cblas_icmax cblas_icmin
    cblas_idamax cblas_idamin cblas_idmax cblas_idmin cblas_isamax cblas_isamin cblas_ismax cblas_ismin cblas_izamax
    cblas_izamin cblas_izmax cblas_izmin cblas_sasum cblas_saxpby cblas_saxpy cblas_sbgemm cblas_scabs1 cblas_scasum
    cblas_scnrm2 cblas_scopy cblas_scsum cblas_sdot cblas_sdsdot cblas_sgbmv cblas_sgeadd cblas_sgemm_batch
    cblas_sgemmt cblas_sgemv cblas_sger cblas_simatcopy cblas_snrm2 cblas_somatcopy cblas_srot cblas_srotg cblas_srotm
    cblas_srotmg cblas_ssbmv cblas_sscal cblas_sspmv cblas_sspr cblas_sspr2 cblas_ssum cblas_sswap cblas_ssymv
    cblas_ssyr cblas_ssyr2 cblas_stbmv cblas_stbsv cblas_stpmv cblas_stpsv cblas_strmv cblas_strsv cblas_xerbla
    cblas_zaxpby cblas_zaxpy cblas_zcopy cblas_zdotc cblas_zdotc_sub cblas_zdotu cblas_zdotu_sub cblas_zdrot
    cblas_zdscal cblas_zgbmv cblas_zgeadd cblas_zgemm3m cblas_zgemm_batch cblas_zgemmt cblas_zgemv cblas_zgerc
    cblas_zgeru cblas_zhbmv cblas_zhemv cblas_zher cblas_zher2 cblas_zhpmv cblas_zhpr cblas_zhpr2 cblas_zimatcopy
    cblas_zomatcopy cblas_zrotg cblas_zscal cblas_zswap cblas_ztbmv cblas_ztbsv cblas_ztpmv cblas_ztpsv cblas_ztrmv
    cblas_ztrsv

    // In MKL, and in OpenBLAS 0.3.33.
    cgemm_batch_strided_ dgemm_batch_strided_ sgemm_batch_strided_ zgemm_batch_strided_ cblas_cgemm_batch_strided
    cblas_dgemm_batch_strided cblas_sgemm_batch_strided cblas_zgemm_batch_strided

    // In OpenBLAS 0.3.29.
    cblas_caxpyc cblas_damax cblas_damin cblas_dzamax cblas_dzamin cblas_samax cblas_samin cblas_scamax cblas_scamin
    cblas_zaxpyc
}
