# The paper to cite for a backbone. Each key is a regular expression, and the first that is found in the name counts.
rad-dino: Pérez-García F, et al. Exploring scalable medical image encoders beyond text supervision. Nature Machine Intelligence, 2025
retfound: Zhou Y, et al. A foundation model for generalizable disease detection from retinal images. Nature, 2023
panderm: Yan S, et al. A multimodal vision foundation model for clinical dermatology. Nature Medicine, 2025
^uni(2-h)?$: Chen RJ, et al. Towards a general-purpose foundation model for computational pathology. Nature Medicine, 2024
^virchow2: "Zimmermann E, et al. Virchow2: scaling self-supervised mixed magnification models in pathology. arXiv:2408.00738, 2024"
^virchow: Vorontsov E, et al. A foundation model for clinical-grade computational pathology and rare cancers detection. Nature Medicine, 2024
^biomedclip: "Zhang S, et al. BiomedCLIP: a multimodal biomedical foundation model pretrained from fifteen million scientific image-text pairs. arXiv:2303.00915, 2023"
^medicalnet: "Chen S, et al. Med3D: transfer learning for 3D medical image analysis. arXiv:1904.00625, 2019"
^medsiglip: Sellergren A, et al. MedGemma technical report. arXiv:2507.05201, 2025
dinov3: Siméoni O, et al. DINOv3. arXiv:2508.10104, 2025
dinov2: "Oquab M, et al. DINOv2: learning robust visual features without supervision. Transactions on Machine Learning Research, 2024"
^convnext[_-]: Liu Z, et al. A ConvNet for the 2020s. CVPR, 2022
^resnext\d: Xie S, et al. Aggregated residual transformations for deep neural networks. CVPR, 2017
^resnet-?\d: He K, et al. Deep residual learning for image recognition. CVPR, 2016
^densenet: Huang G, et al. Densely connected convolutional networks. CVPR, 2017
^(tf_)?efficientnet[_-]b: "Tan M, Le QV. EfficientNet: rethinking model scaling for convolutional neural networks. ICML, 2019"
^vit[_-]: "Dosovitskiy A, et al. An image is worth 16x16 words: transformers for image recognition at scale. ICLR, 2021"
